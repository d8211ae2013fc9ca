"""Each way of training beside the plain one, small, on a real backend."""

import json

import pytest

from tests.support import loans

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(2400)]
TWO = {"de": {}, "it": {}}
RUNNERS = ["stepwise", "resident"]


def summary_of(training, *options):
    ended = training.submit("--json", *options)
    assert ended.code == 0
    assert training.tracked() == [("FINISHED", None)]
    return json.loads(ended.out)


@pytest.mark.parametrize("runner", RUNNERS)
def test_trees_score_as_the_embedded_ones(runner, training, here):
    training.write(TWO, model="trees")
    summary = summary_of(training, "--runner", runner)
    expected = loans.embedded(here / "embedded", model="trees").metrics["validation"]
    assert summary["model_type"] == "trees"
    assert summary["metrics"]["validation"]["loss"] == pytest.approx(expected["loss"], abs=0.05)


@pytest.mark.parametrize(
    ("runner", "coordinator"), [("stepwise", {}), ("resident", {}), ("resident", {"site": "de"})]
)
def test_a_site_without_labels_takes_part(runner, coordinator, training):
    keys = {"coordinator": coordinator, "privacy": {"label_holders": ["de"]}}
    training.write(TWO, without_label=["it"], mode="vertical", **keys)
    summary = summary_of(training, "--runner", runner)
    assert any("takes part without learning it" in note for note in summary["notes"])
    assert summary["metrics"]["validation"]["auc"] > 0.6


@pytest.mark.parametrize("runner", RUNNERS)
def test_epsilon_is_spent(runner, training):
    ranges = {"age": [20, 70], "income": [0, 100], "region": ["north", "south", "east"]}
    training.write(TWO, classes=["no", "yes"], privacy={"epsilon": 8, "ranges": ranges})
    summary = summary_of(training, "--runner", runner)
    assert (summary["rounds"], summary["privacy"]["epsilon"]) == (2, 8)


def test_folds_score_as_the_embedded_ones(training, here):
    training.write(TWO, folds=3)
    summary = summary_of(training)
    expected = loans.embedded(here / "embedded", folds=3).metrics["validation"]
    assert summary["folds"] == 3
    assert summary["metrics"]["validation"] == pytest.approx(expected, abs=1e-3)
