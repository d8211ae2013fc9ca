"""Whole trainings on tables with faults, beside the same without them."""

import numpy as np
import pytest

from fedloom import load_model
from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.runners import inline
from fedloom.runners.progress import setup_notes
from tests.support import people
from tests.support.commands import invoke
from tests.support.stepping import Stepper


def train(folder, mode, table, **keys):
    sites = people.sites(mode, table)
    return inline.train(people.federation(mode, sites=sites, rounds=2, **keys), folder)


@pytest.mark.parametrize("mode", ["horizontal", "vertical"])
def test_wild_cells_and_labels_cost_little_in_training_scoring_and_prediction(
    mode, tmp_path, caplog
):
    clean = people.population(classes=0)
    table = clean.copy()
    table.loc[::70, "x0"], table.loc[5::70, "y"] = 1e12, -1e9
    keys = {"task": "regression"} | ({} if mode == "vertical" else {"test": table[:200]})
    summary = train(tmp_path, mode, table, **keys)
    expected = train(tmp_path / "clean", mode, clean, task="regression").metrics["validation"]
    for name in summary.metrics.keys() - {"start"}:
        assert summary.metrics[name]["r2"] > expected["r2"] - 0.05
    assert "label far from all its others" in summary.sites["a"].notes[0]
    assert "in 'x0'" in summary.sites["a"].notes[1]
    caplog.clear()
    scored = load_model(tmp_path).predict(
        people.sites(mode, table) if mode == "vertical" else table
    )
    assert np.abs(scored.prediction - clean.y).max() < 15
    assert "'x0' is far outside what the model saw in 7 of 450 rows" in caplog.text


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_each_model_tells_a_sentinel_apart_as_its_note_says(model, tmp_path):
    table = people.population()
    marked = table.index % 4 == 0
    table["x0"] = np.where(marked, 99999, table.x0)
    table["y"] = np.where(marked, 0, table.x0 > 0).astype(int)  # against the trend of the rest
    summary = inline.train(
        people.federation(sites=people.sites("horizontal", table), model=model, rounds=5), tmp_path
    )
    [note] = (note for note in summary.notes if "99999" in note)
    assert "can tell such cells apart" in note
    right = load_model(tmp_path).predict(table).prediction == table.y
    assert min(right[marked].mean(), right[~marked].mean()) > 0.9


@pytest.mark.parametrize("mode", ["horizontal", "vertical"])
def test_a_copy_of_the_label_is_named_before_round_1_and_in_the_summary(mode, here):
    table = people.population().assign(x0=lambda t: t.y)
    file = people.write(here, mode, sites=people.sites(mode, table))
    assert "'x0' gives the label away" in invoke("check", file).out
    assert train(here / "run", mode, table).giveaways == ("x0",)
    steps = Stepper(loading.load(file), here / "begun").set_up()
    steps.do("next_round")
    assert "'x0' gives the label away" in "".join(setup_notes(steps.coordinator))


@pytest.mark.parametrize("mode", ["horizontal", "vertical"])
def test_a_column_that_a_warm_start_uses_is_not_called_left_out(mode, tmp_path):
    table = people.population()
    train(tmp_path / "first", mode, table)
    sparse = table.assign(x0=table.x0.where(table.index < 5))
    for name, keys in {"cold": {}, "warm": {"start_from": str(tmp_path / "first")}}.items():
        summary = train(tmp_path / name, mode, sparse, **keys)
        said = "".join([*summary.notes, *summary.sites["a"].notes])
        assert ("'x0' is left out" in said) == (name == "cold")


def test_classes_merge_the_labels_of_sites_and_of_the_test_set(tmp_path):
    table, classes = people.population(classes=4), {"low": [0, 1], "high": [2, 3]}
    summary = train(tmp_path, "horizontal", table, classes=classes, test=table)
    assert summary.metrics["test"]["auc"] > 0.9
    scored = load_model(tmp_path).predict(table)
    assert list(scored.columns[-2:]) == ["p_low", "p_high"]
    assert ((scored.prediction == "high") == (table.y > 1)).mean() > 0.85


def test_sites_with_no_usable_column_stop_before_round_1(tmp_path):
    table = people.population()[["id", "y"]].assign(line=range(450))
    with pytest.raises(InputError, match=r"no column to learn from\. Column 'line' is left out"):
        train(tmp_path, "horizontal", table)


@pytest.mark.parametrize("mode", ["horizontal", "vertical"])
def test_categories_kept_as_codes_train_the_same_model(mode, tmp_path, monkeypatch):
    expanded = train(tmp_path / "expanded", mode, people.population())
    monkeypatch.setattr("fedloom.data.schema.encoding._MOST_DENSE", 0)
    coded = train(tmp_path / "coded", mode, people.population())
    assert coded.metrics["validation"] == pytest.approx(expanded.metrics["validation"], abs=1e-5)


def vowels():
    table = people.population(classes=3)
    return table.assign(y=np.array(["hid", "hId", "hod"])[table.y])


@pytest.mark.parametrize("classes", [["hid", "hId", "hod"], ["hid", "hod"]])
def test_classes_settle_whether_labels_in_another_case_are_other_classes(tmp_path, classes):
    table = vowels()
    with pytest.raises(InputError, match=r"only by case.* under classes.* 'h.d' and 'h.d'"):
        train(tmp_path / "unsaid", "horizontal", table)
    summary = train(tmp_path / "said", "horizontal", table, classes=classes, test=table)
    predicted = load_model(tmp_path / "said").predict(table).prediction
    assert set(predicted) == set(classes)
    right = predicted == (table.y if "hId" in classes else table.y.str.lower())
    assert 0.7 < right.mean() == pytest.approx(summary.metrics["test"]["accuracy"])


def test_a_split_asks_for_classes_that_differ_by_case_and_keeps_them(here):
    vowels().to_csv("all.csv", index=False)
    split = ["split", "all.csv", "--label=y", "--id=id"]
    assert "--classes" in invoke(*split).error
    assert invoke(*split, "--classes=hid,hId,hod").code == 0
    assert "hId" in (here / "sites/federation.yaml").read_text()
