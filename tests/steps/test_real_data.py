"""Default settings on scikit-learn's real tables, saved as such files are published."""

import csv

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fedloom
from benchmarks import datasets, defaults
from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.runners.folder import history_of
from fedloom.runners.inline import train

SEEDS = range(3)
HOSPITALS = ("general", "rural", "referral", "veterans")


def hospitals():
    """Uneven in size and in their share of the sick, with gaps, and 0 for one unmeasured column."""
    rng, rows = np.random.default_rng(0), datasets.breast_cancer().pooled
    rows = rows.iloc[:, :13].mask(rng.random((len(rows), 13)) < 0.05).assign(target=rows["target"])
    shares = {0: [0.3, 0.2, 0.3, 0.2], 1: [0.4, 0.35, 0.05, 0.2]}
    home = np.array([rng.choice(HOSPITALS, p=shares[label]) for label in rows["target"]])
    rows.loc[home == "referral", "mean symmetry"] = 0
    return datasets.Table({name: rows[home == name] for name in HOSPITALS}, "target")


def vineyards():
    """Each site lacks one of the three classes."""
    rows = datasets.cultivars().pooled
    home = (rows["target"] + rows.index % 2) % 3
    return datasets.Table({f"site-{n}": rows[home == n] for n in range(3)}, "target")


def clinics():
    by_sex = datasets.diabetes().pooled.groupby("sex")
    sites = {f"site-{n}": rows for n, (_, rows) in enumerate(by_sex)}
    return datasets.Table(sites, "target", "regression")


SAVED_AS = {
    hospitals: {"header": False, "na_rep": "?"},
    vineyards: {},
    clinics: {"sep": ";", "quoting": csv.QUOTE_NONNUMERIC},
}


def trained(make, folder, seed, inverted=None):
    """The summary, and a function that scores scikit-learn on the pooled rows."""
    table = make()
    sites, test = defaults.split(table, seed)
    folder.mkdir(exist_ok=True)
    for name, rows in sites.items():
        saved = rows.assign(target=1 - rows["target"]) if name == inverted else rows
        saved.to_csv(folder / f"{name}.data", index=False, **SAVED_AS[make])
    keys = {"name": "real", "label": "target", "task": table.task, "seed": seed, "test": test}
    keys["sites"] = {name: folder / f"{name}.data" for name in sites}
    if "header" in SAVED_AS[make]:
        keys["columns"] = list(test.columns)
    summary = train(loading.load(keys=keys), folder / "run")
    return summary, lambda metric: defaults.pooled(table, sites, test, metric)


@pytest.mark.parametrize(
    ("make", "metric"),
    [
        (hospitals, "accuracy"),
        pytest.param(vineyards, "accuracy", marks=pytest.mark.integration),
        (clinics, "r2"),
    ],
)
def test_uneven_sites_come_close_to_pooled_and_keep_their_trust(tmp_path, make, metric):
    gaps = []
    for seed in SEEDS:
        summary, pooled = trained(make, tmp_path / str(seed), seed)
        gaps.append(pooled(metric) - summary.metrics["test"][metric])
        assert min(site.trust for site in summary.sites.values()) >= 0.8
    assert np.mean(gaps) < 0.02  # three test rows of the hospitals


@pytest.mark.parametrize("hospital", HOSPITALS)
def test_a_hospital_with_inverted_labels_is_out_from_round_1(tmp_path, hospital):
    summary, _ = trained(hospitals, tmp_path, 0, hospital)
    assert summary.sites[hospital].standing == "suspect"
    for entry in history_of(tmp_path / "run").entries:
        trust = {site: share.trust for site, share in entry.record.shares.items()}
        assert trust.pop(hospital) < 0.1
        assert min(trust.values()) >= 0.8


def guest_and_host():
    """The guest has the label and the weaker columns. The host's rows are in another order."""
    rows = datasets.breast_cancer().pooled.reset_index(names="id")
    weak = list(rows.filter(regex="texture|symmetry|fractal"))
    host = rows.drop(columns=[*weak, "target"]).sample(frac=1, random_state=0)
    return rows, {"guest": rows[["id", *weak, "target"]], "host": host}


def vertical(sites, folder):
    keys = {"name": "real", "mode": "vertical", "id": "id", "label": "target", "share_labels": True}
    train(loading.load(keys=keys | {"sites": sites}), folder)
    return fedloom.load_model(folder)


def test_vertical_sites_with_their_rows_in_any_order_match_the_joined_table(tmp_path):
    joined, sites = guest_and_host()

    def part(rows, tested):
        return rows[(rows["id"] % 4 == 0) == tested]

    def reference(rows):
        fit, new = (part(rows, tested).drop(columns="id") for tested in (False, True))
        return defaults.pooled(datasets.Table({}, "target"), {"all": fit}, new, "roc_auc")

    model = vertical({name: part(rows, False) for name, rows in sites.items()}, tmp_path)
    scores = model.predict({name: part(rows, True) for name, rows in sites.items()})
    ours = roc_auc_score(part(joined, True)["target"], scores["p_1"])
    assert ours > reference(joined) - 0.005 > reference(sites["guest"]) + 0.04


def test_a_file_that_repeats_ids_is_refused(tmp_path):
    _, sites = guest_and_host()
    pd.concat([sites["guest"]] * 4).to_csv(tmp_path / "guest.csv", index=False)
    with pytest.raises(InputError, match=r"Site 'guest'.*repeat"):
        vertical(sites | {"guest": tmp_path / "guest.csv"}, tmp_path / "run")


def test_categories_gaps_and_rare_positives_reach_the_pooled_auc(tmp_path):
    rng, count = np.random.default_rng(0), 24_000
    rows = pd.DataFrame(
        {
            "age": rng.normal(50, 12, count).round(),
            "income": rng.lognormal(10, 0.6, count).round(2),
            "region": rng.choice(list("ABCDEFGH"), count, p=np.arange(1, 9) / 36),
            "plan": rng.choice(["basic", "plus", "pro"], count),
        }
    )
    effect = rows["region"].map(dict(zip("ABCDEFGH", rng.normal(0, 0.8, 8), strict=True)))
    risk = (rows["age"] - 50) / 15 - rows["income"] / 30_000 + effect + (rows["plan"] == "pro") - 4
    rows["y"] = (rng.random(count) < 1 / (1 + np.exp(-risk))).astype(int)
    for column in ("age", "income", "plan"):
        rows[column] = rows[column].mask(rng.random(count) < 0.1)
    assert rows["y"].mean() < 0.04
    by_age = rows.sort_values("age", key=lambda age: age.fillna(50) + rng.normal(0, 10, count))
    table = datasets.Table({f"s{n}": by_age[n * 8000 : n * 8000 + 8000] for n in range(3)}, "y")
    sites, test = defaults.split(table, 0)
    summary = train(
        loading.load(
            keys={"name": "rare", "model": "linear", "label": "y", "sites": sites, "test": test}
        ),
        tmp_path,
    )
    assert summary.metrics["test"]["auc"] > defaults.pooled(table, sites, test, "roc_auc") - 0.005
