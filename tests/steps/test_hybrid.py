import numpy as np
import pandas as pd
import pytest

import fedloom
from benchmarks.quality import cases
from benchmarks.quality.trial import run
from fedloom.runners.folder import history_of
from fedloom.runners.inline import train
from tests.support import people
from tests.support.people import NUMBERS
from tests.support.stepping import Stepper


def halves(table, count, seed=0):
    rng = np.random.default_rng(seed)
    return {f"s{n}": table[rng.random(len(table)) < 0.5] for n in range(count)}


@pytest.mark.parametrize("classes", [2, 3])
def test_every_round_is_pooled_training_on_distinct_people_with_mean_labels(tmp_path, classes):
    sites = halves(people.population(classes=classes).drop(columns="colour"), 3)
    sites["s1"] = sites["s1"].assign(y=np.roll(sites["s1"]["y"], 1))  # so that holders disagree
    training = {"optimizer": "sgd", "learning_rate": 0.5, "epochs": 1, "batch_size": 10_000}
    settings = {"weighting": "size", "validation": 0, "precision": "float64", "keep_models": "all"}
    train(
        people.federation("hybrid", sites=sites, training=training, rounds=5, **settings), tmp_path
    )

    rows = pd.concat(sites.values())
    scaled = (rows[NUMBERS] - rows[NUMBERS].mean()) / rows[NUMBERS].std(ddof=0)
    x = scaled.groupby(rows["id"].to_numpy()).mean().assign(bias=1.0).to_numpy()
    y = pd.get_dummies(rows["y"], dtype=float).groupby(rows["id"].to_numpy()).mean().to_numpy()
    y = y[:, 1:] if classes == 2 else y
    pooled = np.zeros((6, y.shape[1]))
    for round in range(1, 6):
        odds = np.exp(x @ pooled)
        predicted = odds / (1 + odds if classes == 2 else odds.sum(axis=1, keepdims=True))
        pooled -= 0.5 * x.T @ (predicted - y) / len(x)
        found = history_of(tmp_path).weights(round)
        assert np.c_[found["layers.0.weight"], found["layers.0.bias"]] == pytest.approx(
            pooled.T, abs=1e-8
        )


def test_people_held_by_every_site_do_not_bias_the_predicted_rate(tmp_path):
    table = people.population(3000)
    table["y"] = (np.random.default_rng(1).random(3000) < 0.1 + 0.2 * table["y"]).astype(int)
    sites = {f"s{n}": table[(table["y"] == 1) | (table.index % 3 == n)] for n in range(3)}
    rates = {}
    for mode in ("hybrid", "horizontal"):
        train(people.federation(mode, sites=sites, rounds=4), tmp_path / mode)
        rates[mode] = fedloom.load_model(tmp_path / mode).predict(table)["p_1"].mean()
    assert rates["hybrid"] == pytest.approx(table["y"].mean(), abs=0.015)
    assert rates["horizontal"] > table["y"].mean() + 0.15


@pytest.mark.parametrize("since", [1, 3])
def test_corrected_labels_do_not_hide_a_site_that_shifts_its_own(since):
    trial = cases.faulty(cases.hybrid(seed=0), "shifted labels", 0.2, since)
    outcome = run(trial)
    assert outcome.trust_of(trial.bad) == [1] * (since - 1) + [0] * (7 - since)
    assert min(outcome.trust_of(trial.sound)) >= 0.8
    assert outcome.score() > 93


def test_a_site_that_returns_uses_its_last_result(tmp_path):
    steps = Stepper(people.federation("hybrid", rounds=5), tmp_path).set_up()
    for absent in ([], ["b"], ["b"]):
        steps.round(skip=absent)
    summary = steps.finish()
    assert summary.sites["b"].rounds_absent == (2, 3)
    assert summary.sites["b"].weight > 0.2
