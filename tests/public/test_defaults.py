"""Default settings on the public tables that the benchmarks use."""

import numpy as np
import pytest

from benchmarks import datasets, defaults, routing
from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.runners.folder import history_of
from fedloom.runners.inline import train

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


def test_the_heart_hospitals_come_within_1_5_points_of_pooled(tmp_path):
    gaps = []
    for seed in SEEDS:
        federation, pooled = heart_files(tmp_path, seed)
        summary = train(federation, tmp_path / str(seed))
        gaps.append(pooled - summary.metrics["test"]["accuracy"])
        assert min(site.trust for site in summary.sites.values()) >= 0.8
    assert np.mean(gaps) < 0.015


@pytest.mark.parametrize("hospital", ["cleveland", "hungarian", "switzerland", "va"])
def test_a_hospital_with_inverted_labels_is_out_from_round_1(tmp_path, hospital):
    summary = train(heart_files(tmp_path, 0, hospital)[0], tmp_path / "run")
    assert summary.sites[hospital].standing == "suspect"
    for entry in history_of(tmp_path / "run").entries:
        trust = {site: share.trust for site, share in entry.record.shares.items()}
        assert trust.pop(hospital) < 0.1
        assert min(trust.values()) >= 0.8


@pytest.mark.parametrize(("name", "allowed"), [("penguins", 0.015), ("wine", 0.02)])
def test_penguins_and_wine_come_close_to_pooled(tmp_path, name, allowed):
    table, (metric, scorer), gaps = getattr(datasets, name)(), defaults.TABLES[name], []
    for seed in SEEDS:
        sites, test = defaults.split(table, seed)
        keys = {
            "name": name,
            "model": "linear",
            "label": table.label,
            "task": table.task,
            "seed": seed,
        }
        summary = train(
            loading.load(keys=keys | {"sites": sites, "test": test}), tmp_path / str(seed)
        )
        gaps.append(defaults.pooled(table, sites, test, scorer) - summary.metrics["test"][metric])
        assert min(site.trust for site in summary.sites.values()) >= 0.8
    assert np.mean(gaps) < allowed


def test_vertical_credit_with_the_hosts_rows_shuffled_matches_the_joined_table():
    alone, _, ours, joined, _ = routing.credit(seed=0)
    assert ours > joined - 0.5 > alone + 4


def test_a_published_file_that_repeats_ids_is_refused(tmp_path):
    folder = datasets.TABLES / "fate_breast"
    sites = {
        "guest": folder / "breast_hetero_guest_repeated_id.csv",
        "host": folder / "breast_hetero_host.csv",
    }
    keys = {"name": "breast", "mode": "vertical", "id": "id", "label": "y", "share_labels": True}
    with pytest.raises(InputError, match=r"Site 'guest'.*repeat"):
        train(loading.load(keys=keys | {"sites": sites}), tmp_path)
