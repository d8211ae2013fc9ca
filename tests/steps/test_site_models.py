"""`training.local` and `personalise`: each site ends with a model of its own."""

import numpy as np
import pytest
import safetensors.numpy
from torch import nn

import fedloom
from fedloom.errors import InputError
from fedloom.methods.metrics import row_losses
from fedloom.parties.labelled import labelled
from fedloom.parties.registration import registered_rows
from fedloom.runners.inline import train
from fedloom.tracking.report import words
from tests.support import opening, people, stepping
from tests.support.stepping import Stepper


def normed(inputs, outputs):
    return nn.Sequential(nn.BatchNorm1d(inputs), nn.Linear(inputs, outputs))


def shifted(table):
    return table.assign(**table[people.NUMBERS] * 3 + 6)


def with_local_layers(**changes):
    sites = people.sites()
    sites["c"] = shifted(sites["c"])
    keys = {"model": normed, "training": {"local": ["BatchNorm"]}, "weighting": "size"}
    return people.federation(sites=sites, **keys | changes)


def weights(folder, site):
    return safetensors.numpy.load_file(folder / "site-models" / site / "model/global.safetensors")


def accuracy(folder, table):
    return (fedloom.load_model(folder).predict(table).prediction == table.y).mean()


def test_each_site_gets_the_shared_layers_and_its_own_and_no_model_is_published(tmp_path):
    new = people.population(300, seed=1)
    summary = train(with_local_layers(test=new), tmp_path)
    a, c = (weights(tmp_path, site) for site in "ac")
    assert np.array_equal(a["1.weight"], c["1.weight"])
    assert abs(a["0.running_mean"] - c["0.running_mean"]).max() > 1
    assert accuracy(tmp_path / "site-models/a", new) > 0.85
    assert accuracy(tmp_path / "site-models/c", shifted(new)) > 0.85
    assert summary.model_hash is None and "test" not in summary.metrics
    assert not (tmp_path / "model").exists()
    with pytest.raises(InputError, match="Each site has a model of its own"):
        fedloom.load_model(tmp_path)


def test_the_coordinator_gets_nothing_of_a_local_layer(tmp_path, monkeypatch):
    stepping.keep_everything(monkeypatch)
    steps = Stepper(with_local_layers(privacy=people.PLAIN), tmp_path).set_up()
    steps.finish()
    seen = opening.everything(steps.coordinator, steps.run.key_folder)
    assert not [place for place in seen if place[-1] == "local"]
    for round in (1, 3):
        sent = np.frombuffer(seen["c", "train", round, "update"], np.float32)
        moved = {name for name, x in steps.coordinator.layout.split(sent).items() if x.any()}
        assert moved == {"1.weight", "1.bias"}


def test_a_sites_model_is_the_one_that_it_scored_in_an_earlier_best_round(tmp_path):
    rate = {"local": ["0"], "learning_rate": 0.6, "decay": 1}
    steps = Stepper(with_local_layers(training=rate, rounds=7, patience=0), tmp_path).set_up()
    steps.round()
    steps.round(skip=["c"])
    summary = steps.finish()
    assert summary.best_round < 6
    steps.run.save_own_copies()
    for name, table in steps.federation.sites.items():
        party = steps.parties[name]
        held = table.data.set_index("id").loc[registered_rows(party).rows.written_ids.tolist()]
        held = held[labelled(party).held]
        shares = fedloom.load_model(tmp_path / "site-models" / name).predict(held)
        losses = row_losses(np.log(shares[["p_0", "p_1"]].to_numpy()), held.y.to_numpy(), 2)
        assert losses.mean() == pytest.approx(summary.sites[name].metrics["loss"], rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"training": {"local": ["norm"]}}, "names 'norm', but no layer.* '0', '1'"),
        ({"training": {"local": ["*"]}}, "would share nothing"),
        ({"mlflow": {"alias": "champion"}}, "no shared model"),
        ({"mode": "hybrid"}, "no use for training.local"),
        ({"personalise": True, "validation": 0}, "needs held-out rows"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, changes, reason):
    with pytest.raises(InputError, match=reason):
        train(with_local_layers(**changes), tmp_path)


@pytest.mark.parametrize("model", ["linear", "trees"])
def test_only_a_site_that_gains_keeps_its_tuned_copy(tmp_path, model):
    def peculiar(table):
        return table.assign(y=table.y + 6 * table.x3)

    sites = people.sites(table=people.population(1200, classes=0))
    sites["c"] = peculiar(sites["c"][:150])
    sites |= {"d": people.population(2000, 2, 0), "e": people.population(40, 3, 0)}
    keys = {"model": model, "task": "regression", "personalise": True, "weighting": "size"}
    summary = train(people.federation(sites=sites, rounds=8, **keys), tmp_path)
    assert summary.sites["c"].personalised
    assert "c" in words.own_copies(summary).removesuffix(", and is kept there.").split(" at ")[1]
    assert not summary.sites["e"].personalised  # it holds no rows out
    shared, new = fedloom.load_model(tmp_path), peculiar(people.population(200, 1, 0))
    for name, site in summary.sites.items():
        own = fedloom.load_model(tmp_path / "site-models" / name)
        assert (own.card.hash != shared.card.hash) == site.personalised
    own = fedloom.load_model(tmp_path / "site-models/c")
    errors = [abs(x.predict(new).prediction - new.y).mean() for x in (own, shared)]
    assert errors[0] < 0.7 * errors[1]


def test_like_sites_keep_the_shared_model(tmp_path):
    summary = train(people.federation(personalise=True), tmp_path)
    assert all(site.personal and not site.personalised for site in summary.sites.values())
