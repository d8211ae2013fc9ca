"""Public files as they were published give an encoding on which a plain model does well."""

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, cross_val_score

from benchmarks import datasets
from tests.support.tables import agree, read

PUBLIC = datasets.TABLES


def pooled(sites, features, target):
    inputs = np.vstack([rows.inputs(features, np.float64) for rows in sites.values()])
    return inputs, np.concatenate([rows.targets(target) for rows in sites.values()])


def score(model, inputs, targets):
    return cross_val_score(model, inputs, targets, cv=KFold(5, shuffle=True, random_state=0)).mean()


def test_the_heart_files_work_as_they_are():
    names = (*(f"x{n}" for n in range(13)), "sick")
    paths = sorted(PUBLIC.glob("heart_disease/*.data"))
    sites = {path.stem: read(str(path), columns=names) for path in paths}
    features, target, notes = agree(**sites)
    inputs, grades = pooled(sites, features, target)
    assert (len(inputs), len(features.columns)) == (920, 13)
    assert score(LogisticRegression(), inputs, grades > 0) > 0.81
    # That hospital wrote 0 for every cholesterol value.
    assert any("'x4' is on another scale at site 'processed.switzerland'" in n for n in notes)


def test_the_raw_penguins_work_as_they_are():
    sites = {"all": read(str(PUBLIC / "penguins" / "penguins_raw.csv"), "species")}
    features, target, _ = agree(**sites)
    kinds = {column.name: column.kind for column in features.columns}
    assert (kinds["Date Egg"], kinds["Sex"], "Individual ID" in kinds) == (
        "date",
        "category",
        False,
    )
    assert score(LogisticRegression(), *pooled(sites, features, target)) > 0.98


def test_the_wine_files_work_as_they_are():
    paths = sorted(PUBLIC.glob("wine_quality/*.csv"))
    sites = {path.stem: read(str(path), "quality", task="regression") for path in paths}
    features, target, notes = agree("regression", **sites)
    assert (features.shape, notes) == ((11,), [])
    assert score(LinearRegression(), *pooled(sites, features, target)) > 0.28
