"""Default settings on real files. These tests skip where the public tables are absent."""

import numpy as np
import pandas as pd
import pytest

from benchmarks import datasets, defaults, routing
from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.runners.folder import history_of
from fedloom.runners.inline import train
from tests.support.public import needs_tables

SEEDS = range(5)


def heart_files(folder, seed, inverted=None):
    """The hospitals' own files, with no header and `?` for missing, and only the label changed."""
    table = datasets.heart()
    sites, test = defaults.split(table, seed)
    for name, rows in sites.items():
        lines = (datasets.TABLES / f"heart_disease/processed.{name}.data").read_text().splitlines()
        labels = 1 - rows["disease"] if name == inverted else rows["disease"]
        kept = [f"{lines[row].rpartition(',')[0]},{label}" for row, label in labels.items()]
        (folder / f"{name}.data").write_text("\n".join(kept))
    keys = {"columns": list(test.columns), "sites": {n: folder / f"{n}.data" for n in sites}}
    federation = loading.load(
        keys={"name": "heart", "label": "disease", "test": test, "seed": seed, **keys}
    )
    return federation, defaults.pooled(table, sites, test, "accuracy")


@needs_tables
def test_the_heart_hospitals_come_within_1_5_points_of_pooled(tmp_path):
    gaps = []
    for seed in SEEDS:
        federation, pooled = heart_files(tmp_path, seed)
        summary = train(federation, tmp_path / str(seed))
        gaps.append(pooled - summary.metrics["test"]["accuracy"])
        assert min(site.trust for site in summary.sites.values()) >= 0.8
    assert np.mean(gaps) < 0.015


@needs_tables
@pytest.mark.parametrize("hospital", ["cleveland", "hungarian", "switzerland", "va"])
def test_a_hospital_with_inverted_labels_is_out_from_round_1(tmp_path, hospital):
    summary = train(heart_files(tmp_path, 0, hospital)[0], tmp_path / "run")
    assert summary.sites[hospital].standing == "suspect"
    for entry in history_of(tmp_path / "run").entries:
        trust = {site: share.trust for site, share in entry.record.shares.items()}
        assert trust.pop(hospital) < 0.1
        assert min(trust.values()) >= 0.8


@needs_tables
@pytest.mark.parametrize(("name", "allowed"), [("penguins", 0.015), ("wine", 0.02)])
def test_penguins_and_wine_come_close_to_pooled(tmp_path, name, allowed):
    table, (metric, scorer), gaps = getattr(datasets, name)(), defaults.TABLES[name], []
    for seed in SEEDS:
        sites, test = defaults.split(table, seed)
        keys = {"name": name, "label": table.label, "task": table.task, "seed": seed}
        summary = train(
            loading.load(keys=keys | {"sites": sites, "test": test}), tmp_path / str(seed)
        )
        gaps.append(defaults.pooled(table, sites, test, scorer) - summary.metrics["test"][metric])
        assert min(site.trust for site in summary.sites.values()) >= 0.8
    assert np.mean(gaps) < allowed


@needs_tables
def test_vertical_credit_with_the_hosts_rows_shuffled_matches_the_joined_table():
    alone, _, ours, joined, _ = routing.credit(seed=0)
    assert ours > joined - 0.5 > alone + 4


@needs_tables
def test_a_published_file_that_repeats_ids_is_refused(tmp_path):
    folder = datasets.TABLES / "fate_breast"
    sites = {
        "guest": folder / "breast_hetero_guest_repeated_id.csv",
        "host": folder / "breast_hetero_host.csv",
    }
    keys = {"name": "breast", "mode": "vertical", "id": "id", "label": "y", "share_labels": True}
    with pytest.raises(InputError, match=r"Site 'guest'.*repeat"):
        train(loading.load(keys=keys | {"sites": sites}), tmp_path)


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
        loading.load(keys={"name": "rare", "label": "y", "sites": sites, "test": test}), tmp_path
    )
    assert summary.metrics["test"]["auc"] > defaults.pooled(table, sites, test, "roc_auc") - 0.005
