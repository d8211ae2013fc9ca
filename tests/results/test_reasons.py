import numpy as np
import pandas as pd
import pytest

import fedloom
from fedloom.config import loading
from fedloom.results import delivery
from fedloom.runners import inline
from fedloom.runners.folder import opened
from tests.results.people import keys, patients, train

NEW = patients(600, 9)
THREE = ["noise", "sex"]  # ignored, so that a row's three reasons are all that it has


def effects(table):
    named = [table.pivot(columns=f"reason_{n}", values=f"effect_{n}") for n in (1, 2, 3)]
    return pd.concat(named).groupby(level=0).sum()


@pytest.mark.parametrize("model", ["linear", "additive", "mlp", "trees"])
def test_a_rows_effects_add_up_to_its_score_less_a_typical_one(tmp_path, model):
    train(tmp_path, **keys(label="cost", model=model, rounds=6, ignore=THREE))
    rows = NEW.assign(
        ward=NEW["ward"].mask(NEW.index == 0, "new"), age=NEW["age"].mask(NEW.index == 1)
    )
    table = fedloom.load_model(tmp_path).predict(rows, explain=True)
    rest = table["prediction"] - effects(table).sum(axis=1)
    assert rest.std() < 1e-4 * NEW["cost"].std()
    assert rest.mean() == pytest.approx(NEW["cost"].mean(), abs=0.25 * NEW["cost"].std())
    assert (table["effect_1"].abs() >= table["effect_2"].abs()).all()
    assert (table["reason_1"][(rows["age"] - 55).abs() > 18] == "age").mean() > 0.9


@pytest.mark.parametrize("model", ["additive", "trees"])
def test_the_summary_names_the_columns_that_matter_and_their_shapes(tmp_path, model):
    columns = {x.name: x for x in train(tmp_path, **keys(1200, model=model, rounds=8)).columns}
    assert set(list(columns)[:3]) == {"age", "dose", "ward"}
    age, dose = ([effect for _, effect in columns[name].shape] for name in ("age", "dose"))
    assert age[0] < -2 < 2 < age[-1]
    assert min(dose[0], dose[-1]) > dose[len(dose) // 2] + 1
    ward = dict(columns["ward"].shape)
    assert ward["c"] - ward["a"] == pytest.approx(1, abs=0.5)


def test_a_rare_category_stands_out_and_the_usual_one_does_not(tmp_path):
    given = keys(1000, label="cost", ignore=THREE)
    for table in given["sites"].values():
        table["ward"] = np.where(table.index % 20, "usual", "rare")
        table["cost"] += 1e6 * (table["ward"] == "rare")
    train(tmp_path, **given)
    found = effects(fedloom.load_model(tmp_path).predict(table, explain=True))["ward"]
    assert list(found[:2]) == pytest.approx([0.95e6, -0.05e6], rel=0.15)


def test_effects_speak_of_the_flagged_class_or_the_given_one(tmp_path):
    old = NEW[NEW["age"] > 75]
    train(tmp_path / "a", **keys(300, threshold={"positive": "no"}))
    assert (effects(fedloom.load_model(tmp_path / "a").predict(old, explain=True))["age"] < 0).all()
    given = keys(300)
    for table in given["sites"].values():
        table["ill"] = table["ward"]
    train(tmp_path / "b", **given)
    table = fedloom.load_model(tmp_path / "b").predict(NEW, explain=True)
    assert ((table["reason_1"] == "ward") & (table["effect_1"] > 0)).all()


def test_a_vertical_model_names_the_site_of_each_reason(tmp_path):
    table = patients(600)
    sites = {"a": table[["person", "age", "cost"]], "b": table[["person", "dose", "ward", "cost"]]}
    train(tmp_path, **keys(label="cost", mode="vertical", sites=sites) | {"ignore": []})
    found = fedloom.load_model(tmp_path).predict(sites, explain=True)
    assert set(effects(found)) == {"a.age", "b.dose", "b.ward"}
    assert (found["prediction"] - effects(found).sum(axis=1)).std() < 1e-4 * table["cost"].std()


def test_with_hidden_labels_only_the_coordinator_is_shown_every_sites_columns(tmp_path):
    table = patients(2500)
    sites = {"a": table[["person", "dose", "noise", "ill"]], "b": table[["person", "age", "ward"]]}
    given = keys(
        mode="vertical", sites=sites, model=None, rounds=5, report_by="dose", threshold=0.3
    )
    federation = loading.load(keys=given | {"ignore": [], "privacy": {"matching": "keyed"}})
    with opened(federation.for_runner(resident=False), tmp_path) as run:
        rounds = inline.walk(run).turn().round
        whole, lead, partner = (
            delivery.summary_of(run.party(x), rounds) for x in ("coordinator", "a", "b")
        )
    assert [column.name for column in whole.columns[::3]] == ["b.age", "a.noise"]
    assert whole.columns[0].shape[0][1] < -2 < 2 < whole.columns[0].shape[-1][1]
    assert whole.appraisals["validation"].groups["dose"]
    assert {column.name for column in lead.columns} == {"a.dose", "a.noise"}
    assert (partner.columns, partner.appraisals) == ((), {})
    assert lead.appraisals["validation"].curves


def own_model(inputs, outputs):
    import torch

    return torch.nn.Linear(inputs, outputs)


def test_a_model_of_the_users_own_is_not_explained(tmp_path):
    assert train(tmp_path, **keys(100, model=own_model, rounds=1)).columns == ()
    with pytest.raises(fedloom.InputError, match="Only a built-in model"):
        fedloom.load_model(tmp_path).predict(NEW, explain=True)
