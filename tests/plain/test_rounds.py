"""Rounds from the five plain components, beside the sealed steps."""

from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch

import fedloom
from fedloom.errors import InputError
from fedloom.runners import inline
from tests.support import people
from tests.support.plain import Bench, content, sealed, weights_of

OWN_MODEL = """
from torch import nn

def build(inputs, outputs):
    model = nn.Sequential(nn.Linear(inputs, 70), nn.BatchNorm1d(70), nn.Linear(70, 70))
    model.extend([nn.ReLU(), nn.Linear(70, outputs)])
    model[0].requires_grad_(False)
    return model
"""


def play(bench, tables, rounds=1, *, settings=None, hybrid=False, aggregation="mean", **logged):
    data = bench.datasets(tables)
    settings = {"mode": "hybrid" if hybrid else "horizontal", **(settings or {})}
    registered = bench.run(
        "register_ids", datasets=data, id="id", label="y", settings=settings, **logged
    )
    model, memory, routed, samples = (
        registered.model,
        None,
        None,
        registered.samples if hybrid else None,
    )
    for _ in range(rounds):
        trained = [
            bench.run(
                "train_locally", data=x, model=model, samples=samples, routed=routed, **logged
            )
            for x in data
        ][::-1]
        updates, evidence = [x.update for x in trained], [x.evidence for x in trained]
        weighed = bench.run(
            "weigh_updates", updates=updates, evidence=evidence, previous=memory, **logged
        )
        given = {"weights": weighed.weights, **logged}
        if hybrid:
            sent = [x.gradients for x in trained]
            routed = bench.run("route_gradients", gradients=sent, samples=samples, **given).routed
        joined = bench.run(
            "aggregate_updates", updates=updates, model=model, aggregation=aggregation, **given
        )
        model, memory = joined.new_model, weighed.memory
    return model, weighed, trained[::-1], registered


@pytest.mark.parametrize("aggregation", ["mean", "median", "multi_krum", "fedadam"])
def test_two_rounds_give_the_sealed_steps_weights_bit_for_bit(aggregation, bench, here):
    settings = {"model": {"type": "mlp", "hidden": [8]}, "seed": 3}
    model, *_ = play(bench, people.sites(), 2, settings=settings, aggregation=aggregation)
    keys = people.keys(rounds=2, aggregation=aggregation, validation=0.15, **settings)
    assert weights_of(model.path).tobytes() == sealed(keys, here / "sealed")[1].tobytes()


def test_an_own_model_for_regression_gives_them_too_and_predicts(bench, here):
    (here / "own.py").write_text(OWN_MODEL)
    tables = people.sites(table=people.population(classes=0))
    settings = {"model": "own.py:build", "task": "regression", "seed": 1}
    model, *_ = play(bench, tables, settings=settings)
    expected = sealed(people.keys(sites=tables, rounds=1, **settings), here / "sealed")[1]
    assert weights_of(model.path).tobytes() == expected.tobytes()

    rows = tables["a"].drop(columns="y")
    served = mlflow.pyfunc.load_model(model.path).predict(rows)
    pd.testing.assert_frame_equal(served, fedloom.load_model(here / "sealed").predict(rows))

    state = fedloom.load_model(model.path)._models["global"].module.state_dict()
    update = bench.artifact()
    torch.save(state, update.path)
    again = bench.run("aggregate_updates", updates=[update], model=model).new_model
    assert weights_of(again.path).tobytes() == expected.tobytes()
    torch.save(state | {"0.bias": state["0.bias"] + 1}, update.path)
    with pytest.raises(InputError, match=r"'0\.bias' .* frozen there and was changed"):
        bench.run("aggregate_updates", updates=[update], model=model)


def test_hybrid_rounds_with_an_inverted_site_match_in_weights_trust_and_influence(bench, here):
    table = people.population(1200)
    tables = {name: table[n * 250 : n * 250 + 450] for n, name in enumerate("abcd")}
    tables["d"] = tables["d"].assign(y=1 - tables["d"]["y"])
    model, weighed, *_ = play(bench, tables, 2, hybrid=True)

    records = []

    def watching(step, party, round):
        answer = inline.perform(step, party, round)
        if step == "weigh":
            records.append(fedloom.parties.rounds.weights(party, round))
        return answer

    plain = {"privacy": people.PLAIN, "training": {"correct_drift": False}, "validation": 0.15}
    federation = people.federation("hybrid", sites=tables, rounds=2, keep_models="all", **plain)
    summary = inline.train(federation, here / "sealed", watching)

    assert summary.best_round == 2
    assert weights_of(model.path) == pytest.approx(weights_of(here / "sealed/model"), abs=1e-5)
    assert weighed.shares == pytest.approx({s: x.weight for s, x in summary.sites.items()})
    assert weighed.answer == weighed.trust["d"] == weighed.metrics.metadata["weight_d"] == 0
    assert content(weighed.weights)["verdicts"]["d"] == summary.sites["d"].verdict
    influence = np.array(content(weighed.influence)["influence"])
    assert influence.any() and influence == pytest.approx(np.array(records[1].influence), abs=1e-5)


def test_each_step_logs_to_the_run_that_it_is_given(bench, here):
    uri = f"sqlite:///{here}/mlflow.db"
    with pytest.raises(InputError, match="has no run 'nothing'"):
        play(bench, people.sites(), mlflow_run="nothing", mlflow_uri=uri)
    client = mlflow.MlflowClient(uri)
    run = client.create_run(client.create_experiment("own", str(here / "files"))).info.run_id

    _, weighed, trained, _ = play(
        bench, people.sites("hybrid"), hybrid=True, mlflow_run=run, mlflow_uri=uri
    )

    logged = client.get_run(run).data.metrics
    assert logged["overlap/shared_ids"] == 150 and logged["routing/samples"] == 450
    assert logged["site_weight/b"] == weighed.shares["b"]
    shown = trained[0].metrics.metadata
    assert logged["site_trained_loss/a"] == shown["trained_loss"] < shown["loss"]
    assert Path(client.download_artifacts(run, "models/round-1", str(here)), "MLmodel").is_file()


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("played"))
    model, weighed, trained, registered = play(bench, people.sites())
    return bench, registered.model, model, weighed, trained


def test_with_no_model_one_site_makes_its_own_but_two_cannot_be_joined(bench):
    data = bench.datasets(people.sites())
    settings = {"ignore": ["id"], "training": {"epochs": 3.0}}
    a, b = (bench.run("train_locally", data=x, label="y", settings=settings) for x in data[:2])
    model = bench.run("aggregate_updates", updates=[a.update]).new_model
    rows = people.sites()["c"]
    assert (fedloom.load_model(model.path).predict(rows)["prediction"] == rows["y"]).mean() > 0.8
    for step in ("weigh_updates", "aggregate_updates"):
        with pytest.raises(InputError, match=r"'b' were made on other columns.*register_ids"):
            bench.run(step, updates=[a.update, b.update])


def test_a_published_model_can_be_trained_on(bench, here):
    sealed(people.keys(rounds=1, model="mlp"), here / "sealed")
    model = bench.artifact()
    model.path = str(here / "sealed/model")
    trained = bench.run("train_locally", data=bench.datasets(people.sites())[0], model=model)
    assert trained.metrics.metadata["accuracy"] > 0.7
    joined = bench.run("aggregate_updates", updates=[trained.update], model=model).new_model
    state = safetensors.torch.load_file(trained.update.path)
    assert weights_of(joined.path)[-1] == pytest.approx(state["layers.2.bias"].item(), abs=1e-6)


def test_wrong_wiring_is_refused(played):
    bench, first, second, weighed, trained = played
    updates, evidence = [x.update for x in trained], [x.evidence for x in trained]
    data = bench.dataset(people.population())
    train = {"data": data, "site": "a", "label": "y"}
    for message, step, inputs in [
        ("began at other weights", "aggregate_updates", {"updates": updates, "model": second}),
        (
            "weights are for",
            "aggregate_updates",
            {"updates": updates[1:], "weights": weighed.weights},
        ),
        (
            "not the output of",
            "aggregate_updates",
            {"updates": updates, "weights": weighed.influence},
        ),
        ("Two of the updates", "aggregate_updates", {"updates": updates * 2}),
        ("not an update", "aggregate_updates", {"updates": evidence}),
        ("but the evidence of", "weigh_updates", {"updates": updates, "evidence": evidence[1:]}),
        ("is not evidence", "weigh_updates", {"updates": updates, "evidence": updates}),
        ("Give site", "train_locally", {"data": data, "model": first}),
        ("no fedloom model", "train_locally", train | {"model": updates[0]}),
        (
            "already settled",
            "train_locally",
            train | {"model": first, "settings": {"model": "mlp"}},
        ),
        ("linear, mlp or your own", "train_locally", train | {"settings": {"model": "trees"}}),
        ("takes only", "train_locally", train | {"settings": {"privacy": {"min_sites": 2}}}),
        (
            "correct_drift",
            "train_locally",
            train | {"settings": {"training": {"correct_drift": True}}},
        ),
    ]:
        with pytest.raises(InputError, match=message):
            bench.run(step, **inputs)


def test_a_site_may_be_absent_from_a_later_weighing_and_a_new_one_starts_it_anew(played):
    bench, _, _, weighed, trained = played

    def weigh(some, previous):
        lists = {"updates": [x.update for x in some], "evidence": [x.evidence for x in some]}
        return bench.run("weigh_updates", **lists, previous=previous)

    fewer = weigh(trained[:2], weighed.memory)
    assert list(fewer.shares) == ["a", "b"] and content(fewer.influence)["sites"] == ["a", "b", "c"]
    more = weigh(trained, weigh(trained[:2], None).memory)
    assert "start anew" in content(more.weights)["notes"][0] and more.shares == weighed.shares
