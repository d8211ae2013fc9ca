import json

import numpy as np
import pandas as pd
import pytest

import fedloom
from fedloom.errors import InputError
from fedloom.methods.weighting import RULES
from fedloom.methods.weighting.rating import Rating
from fedloom.runners.folder import history_of
from fedloom.runners.inline import train
from tests.support import people
from tests.support.people import NUMBERS
from tests.support.stepping import Stepper

FULL_BATCH = {"optimizer": "sgd", "learning_rate": 0.5, "epochs": 1, "batch_size": 10_000}


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-12), ("float32", 1e-6)])
def test_one_full_batch_step_a_round_is_pooled_gradient_descent(tmp_path, precision, tolerance):
    table = people.population().drop(columns="colour")
    sites = {"a": table[:40], "b": table[40:190], "c": table[190:]}
    settings = {"weighting": "size", "validation": 0, "training": FULL_BATCH, "rounds": 6}
    train(people.federation(sites=sites, precision=precision, **settings), tmp_path)

    x = table[NUMBERS].to_numpy()
    x = np.c_[(x - x.mean(axis=0)) / x.std(axis=0), np.ones(len(x))]
    pooled = np.zeros(6)
    for _ in range(6):
        pooled -= 0.5 * x.T @ (1 / (1 + np.exp(-x @ pooled)) - table["y"].to_numpy()) / len(x)
    found = history_of(tmp_path).weights(6)
    assert np.r_[found["layers.0.weight"][0], found["layers.0.bias"]] == pytest.approx(
        pooled, abs=tolerance
    )


def test_drift_correction_reaches_the_pooled_fit_where_plain_averaging_stalls(tmp_path):
    table = people.population(900, classes=0).drop(columns="colour")
    table["y"] += 4 * table["x0"] ** 2 * table["x1"]  # so that each site has its own optimum
    sites = people.sites(table=table.sort_values("x0", key=abs))
    x = np.c_[table[NUMBERS], np.ones(len(table))]
    pooled = x @ np.linalg.lstsq(x, table["y"], rcond=None)[0]
    gaps = {}
    for correct in (True, False):
        training = {"correct_drift": correct, "learning_rate": 0.02, "batch_size": 300}
        settings = {"task": "regression", "weighting": "size", "validation": 0, "rounds": 12}
        train(
            people.federation(sites=sites, training=training, **settings), tmp_path / str(correct)
        )
        predicted = fedloom.load_model(tmp_path / str(correct)).predict(table)["prediction"]
        gaps[correct] = np.abs(predicted - pooled).mean()
    assert gaps[True] < gaps[False] / 5


@pytest.mark.parametrize("model", ["linear", "mlp"])
@pytest.mark.parametrize(
    ("classes", "metric", "least"), [(2, "auc", 0.95), (4, "accuracy", 0.65), (0, "r2", 0.85)]
)
def test_defaults_learn_each_task(tmp_path, model, classes, metric, least):
    task = "classification" if classes else "regression"
    table = people.population(1200, classes=classes)
    sites, test = people.sites(table=table[:900]), table[900:]
    summary = train(
        people.federation(sites=sites, test=test, task=task, model=model, rounds=8), tmp_path
    )
    assert summary.metrics["test"][metric] > least
    assert summary.beats_start


def test_site_order_row_order_and_column_order_change_no_byte(tmp_path):
    sites = people.sites()
    mixed = {name: sites[name].sample(frac=1, random_state=1).iloc[:, ::-1] for name in "cab"}
    first = train(people.federation(model="mlp"), tmp_path / "first")
    assert (
        train(people.federation(model="mlp", sites=mixed), tmp_path / "mixed").model_hash
        == first.model_hash
    )
    assert (
        train(people.federation(model="mlp", seed=1), tmp_path / "other").model_hash
        != first.model_hash
    )


def test_empty_cells_constant_and_unscaled_columns_train(tmp_path):
    table = people.population().assign(constant=7.0)
    table["x0"] = table["x0"] * 1e6 + 3e8
    table.loc[[3, 200], ["x1", "colour"]] = None
    summary = train(people.federation(sites=people.sites(table=table)), tmp_path)
    assert summary.metrics["validation"]["auc"] > 0.9


def test_a_class_that_a_site_lacks_is_still_in_the_one_model(tmp_path):
    table = people.population(900, classes=3)
    sites = {
        name: rows[rows["y"] != n]
        for n, (name, rows) in enumerate(people.sites(table=table).items())
    }
    train(people.federation(sites=sites), tmp_path)
    scores = fedloom.load_model(tmp_path).predict(table)
    assert list(scores.columns) == ["id", "prediction", "p_0", "p_1", "p_2"]
    assert (scores["prediction"] == table["y"]).mean() > 0.75


def test_an_undefined_metric_is_null_in_valid_json(tmp_path):
    sites = people.sites(table=people.population(900))
    sites["c"] = sites["c"][sites["c"]["y"] == 1]
    train(people.federation(sites=sites), tmp_path)
    summary = json.loads((tmp_path / "summary.json").read_text(), parse_constant=pytest.fail)
    assert summary["sites"]["c"]["metrics"]["auc"] is None
    assert summary["metrics"]["validation"]["auc"] > 0.9


def test_a_site_with_words_for_numbers_stops_the_run_before_round_1(tmp_path):
    sites = people.sites()
    sites["b"] = sites["b"].assign(x3="high")
    with pytest.raises(InputError, match=r"'b'.*'x3'|'x3'.*'b'"):
        train(people.federation(sites=sites), tmp_path)
    assert not list(tmp_path.rglob("turn"))
    assert train(people.federation(), tmp_path).rounds == 3  # the mended data needs no new folder


def test_a_site_too_small_to_hold_out_trains_on_all_its_rows_and_says_so(tmp_path):
    sites = people.sites()
    sites["c"] = sites["c"][:25]
    small = train(people.federation(sites=sites), tmp_path).sites["c"]
    assert (small.rows, small.held_out_rows, small.metrics) == (25, 0, {})
    assert "trains on all its rows" in small.notes[0]


def test_a_site_of_under_ten_rows_is_refused(tmp_path):
    with pytest.raises(InputError, match="Site 'c' has 9 rows to train on"):
        train(people.federation(sites=people.sites() | {"c": people.population(9)}), tmp_path)


def test_rows_with_no_label_are_left_out_and_counted(tmp_path):
    sites = people.sites()
    gaps = sites["a"].assign(y=sites["a"]["y"].where(np.arange(150) >= 4))
    summary = train(people.federation(sites=sites | {"a": gaps}), tmp_path / "gaps")
    without = train(people.federation(sites=sites | {"a": sites["a"][4:]}), tmp_path / "without")
    assert summary.model_hash == without.model_hash
    assert "4 rows have no label" in summary.sites["a"].notes[0]


def test_a_row_count_over_max_rows_is_refused(tmp_path):
    sites = {name: {"data": rows, "max_rows": 149} for name, rows in people.sites().items()}
    with pytest.raises(InputError, match="150 rows, over its max_rows: 149"):
        train(people.federation(sites=sites), tmp_path)


def test_the_last_round_is_the_best_while_the_loss_falls(tmp_path):
    slow = {**FULL_BATCH, "learning_rate": 0.05}
    summary = train(people.federation(training=slow, rounds=4), tmp_path)
    assert (summary.rounds, summary.best_round, summary.stopped_early) == (4, 4, False)


def test_training_stops_early_and_publishes_the_best_round(tmp_path):
    noise = people.population()
    noise["y"] = np.random.default_rng(0).integers(0, 2, len(noise))
    settings = {"model": "mlp", "rounds": 30, "patience": 2, "weighting": "size"}
    summary = train(people.federation(sites=people.sites(table=noise), **settings), tmp_path)
    past = history_of(tmp_path)
    losses = [e.record.validation["loss"] for e in past.entries[1:]] + [
        past.last_validation["loss"]
    ]
    assert summary.stopped_early
    assert summary.best_round == 1 + np.argmin(losses) == summary.rounds - 3
    assert (
        fedloom.load_model(tmp_path).card.hash
        == past.entries[summary.best_round - 1].record.model.hash
    )


def test_a_site_with_inverted_labels_loses_its_weight_and_does_not_pick_the_round(tmp_path):
    table = people.population(1200)
    sites = {name: table[n * 300 : n * 300 + 300] for n, name in enumerate("abcd")}
    sites["d"] = sites["d"].assign(y=1 - sites["d"]["y"])
    slow = {**FULL_BATCH, "learning_rate": 0.3}
    summary = train(people.federation(sites=sites, rounds=6, training=slow), tmp_path)
    assert summary.sites["d"].trust < 0.1 < 0.8 < min(summary.sites[n].trust for n in "abc")
    assert summary.sites["d"].standing == "suspect"
    assert summary.best_round == 6
    assert summary.metrics["validation"]["accuracy"] > 0.85


@pytest.mark.parametrize("weighting", RULES)
def test_each_round_records_weights_that_sum_to_one_and_the_influence_matrix(tmp_path, weighting):
    train(people.federation(weighting=weighting), tmp_path)
    record = history_of(tmp_path).entries[-1].record
    assert sum(share.weight for share in record.shares.values()) == pytest.approx(1)
    assert np.shape(record.influence) == (3, 3)
    assert np.any(record.influence)


def test_a_new_weighting_rule_needs_only_its_row(tmp_path, monkeypatch):
    def by_position(round):
        return Rating(np.arange(1.0, 4.0), round.influence)

    monkeypatch.setitem(RULES, "position", by_position)
    sites = train(people.federation(weighting="position"), tmp_path).sites
    assert [6 * site.weight for site in sites.values()] == pytest.approx([1, 2, 3])


@pytest.mark.parametrize("aggregation", ["median", "trimmed_mean", "multi_krum", "fedadam"])
def test_each_aggregation_trains(tmp_path, aggregation):
    table = people.population(750)
    sites = {f"s{n}": table[n::5] for n in range(5)}
    privacy = {"secure_aggregation": aggregation == "fedadam"}
    federation = people.federation(
        sites=sites, aggregation=aggregation, weighting="size", rounds=5, privacy=privacy
    )
    mean = train(people.federation(sites=sites, weighting="size", rounds=5), tmp_path / "mean")
    summary = train(federation, tmp_path / "other")
    assert summary.metrics["validation"]["auc"] > 0.9
    assert summary.model_hash != mean.model_hash


def test_one_site_trains_alone(tmp_path):
    summary = train(people.federation(sites={"only": people.population()}), tmp_path)
    assert (summary.sites["only"].weight, summary.sites["only"].trust) == (1, 1)
    assert summary.metrics["validation"]["auc"] > 0.9


def test_two_identical_sites_get_equal_weight_and_trust(tmp_path):
    sites = people.sites()
    found = train(people.federation(sites=sites | {"twin": sites["a"]}), tmp_path).sites
    assert found["twin"].weight == pytest.approx(found["a"].weight)
    assert found["twin"].trust == pytest.approx(found["a"].trust)
    assert found["twin"].metrics == found["a"].metrics


def test_a_site_that_returns_goes_on(tmp_path):
    steps = Stepper(people.federation(rounds=4), tmp_path).set_up()
    steps.round()
    steps.round(skip=["b"])
    site = steps.finish().sites["b"]
    assert site.rounds_absent == (2,)
    assert site.weight > 0.25


def test_arrays_train_unscaled_and_need_no_label_name(tmp_path):
    for name, rows in people.sites().items():
        np.savez(tmp_path / f"{name}.npz", x=rows[NUMBERS].to_numpy(), y=rows["y"].to_numpy())
    sites = {name: tmp_path / f"{name}.npz" for name in people.SITES}
    train(people.federation(sites=sites, label=None, id=None), tmp_path / "run")
    table = people.population(seed=1)
    scores = fedloom.load_model(tmp_path / "run").predict(table[NUMBERS].to_numpy())
    assert (scores["prediction"] == table["y"]).mean() > 0.85


def test_each_site_learns_whether_joining_paid_off(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 60))
    table = pd.DataFrame(x).add_prefix("x").assign(y=(x.sum(axis=1) > 0).astype(int))
    sites = {"small": table[:100], "large": table[100:]}
    summary = train(
        people.federation(sites=sites, id=None, validation=0.4, compare_alone=True), tmp_path
    )
    small = summary.sites["small"]
    assert small.metrics["loss"] < small.alone["loss"] / 2


def test_start_from_makes_the_earlier_model_round_0_which_can_be_the_best(tmp_path):
    first = train(people.federation(rounds=6), tmp_path / "first")
    ruinous = {**FULL_BATCH, "learning_rate": 500}
    again = people.federation(start_from=tmp_path / "first", training=ruinous, rounds=1)
    summary = train(again, tmp_path / "again")
    assert (summary.best_round, summary.model_hash) == (0, first.model_hash)
    assert summary.beats_start is False


def test_start_from_refuses_a_model_of_another_shape(tmp_path):
    train(people.federation(rounds=1), tmp_path / "first")
    with pytest.raises(InputError, match=r"start_from: layers\.0\.weight is \(128, 8\) here"):
        train(people.federation(start_from=tmp_path / "first", model="mlp"), tmp_path / "again")
