"""The alias moves only to a model that is clearly better."""

import itertools

import pytest
from torch import nn

import fedloom
from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.methods.paired import Contest
from fedloom.tracking.promotion import Holder, objection
from tests.tracking import trainings
from tests.tracking.trainings import horizontal, table

SOUND, INVERTED = horizontal("abc", ()), horizontal("abc", "abc")
WEAK = SOUND | {"ignore": ["amount", "age"], "validation": 0.5}
TEST = table(seed=99)


@pytest.fixture
def train(space, tmp_path):
    folders = itertools.count()

    def trained(keys, **more):
        settings = space.settings.model_dump(exclude_defaults=True)
        keys = keys | {"mlflow": settings, "rounds": 2, "training": {"learning_rate": 0.1}} | more
        return trainings.train(tmp_path / str(next(folders)), **keys)

    return trained


def test_a_clearly_better_model_takes_the_alias_once_and_its_equal_does_not(space, train):
    weak, late = train(WEAK), train(SOUND, seed=2)
    assert space.publish(weak).alias == "champion"
    assert "could not be compared" in space.publish(late).alias_note
    better = train(SOUND, model="mlp", training={})
    assert (space.publish(better).alias, space.champion()) == ("champion", 3)
    assert (
        "by more than chance"
        in space.publish(train(SOUND, model="mlp", seed=1, training={})).alias_note
    )
    assert (space.publish(weak).alias, space.champion()) == (None, 3)
    space.client.set_registered_model_alias(space.name, "champion", "1")
    assert (space.publish(better).alias, space.champion()) == (None, 1)


def test_where_no_majority_says_whose_labels_are_right_only_a_test_set_does(space, train):
    disputed = horizontal("abcd", "cd")
    disputed["sites"]["a"] = table(3000)
    assert "labels disagree" in space.publish(train(disputed)).alias_note
    assert space.publish(train(disputed, test=TEST, seed=1)).alias == "champion"


@pytest.mark.parametrize("warm", [False, True])
def test_a_model_that_is_worse_on_the_test_set_says_everywhere_why_it_stays(space, train, warm):
    space.publish(train(SOUND, test=TEST))
    start = {"start_from": f"models:/{space.name}@champion"} if warm else {}
    wrong = train(INVERTED, test=TEST, rounds=6, **start)
    [contest] = wrong.history.summary.against.values()
    assert contest.held_out.sign() == 1 == -contest.test.sign()
    tracked, why = space.publish(wrong), "on the test set, the model is clearly worse than"
    assert tracked.alias_note.startswith(f"@champion stays at models:/{space.name}/1: {why}")
    assert why in (wrong.folder / "report.html").read_text()
    assert why in space.client.get_run(tracked.run_id).data.tags["mlflow.note.content"]
    assert (
        why in space.client.get_model_version(space.name, "2").tags["fedloom.not_aliased.champion"]
    )
    assert space.champion() == 1


def test_a_retraining_that_gains_nothing_registers_no_twin(space, train):
    first = space.publish(train(SOUND, rounds=4))
    again = train(SOUND, start_from=first.model_uri, training={"learning_rate": 300})
    tracked = space.publish(again)
    assert (again.history.summary.best_round, tracked.model_uri) == (0, first.model_uri)
    assert "no other model" in tracked.alias_note
    assert (len(space.versions()), space.champion()) == (1, 1)


def test_a_holder_with_another_scale_is_scored_in_the_labels_units(space, train):
    keys = {"task": "regression", "label": "amount", "ignore": ["left"], "test": TEST}
    shifted = {
        name: rows.assign(amount=2 * rows["amount"] - 900) for name, rows in SOUND["sites"].items()
    }
    holder = train(SOUND | keys, sites=shifted, test=None)
    space.publish(holder)
    new = train(SOUND | keys).history
    errors = fedloom.load_model(holder.folder).predict(TEST)["prediction"] - TEST["amount"]
    gained = (errors**2).mean() - new.summary.metrics["test"]["rmse"] ** 2
    lead = new.summary.against[holder.history.summary.model_hash].test.mean
    assert 2 * lead * new.index.target.deviation**2 == pytest.approx(gained, 1e-3)


def own(inputs):
    return nn.Linear(inputs, 1)


def other(inputs):
    return nn.Linear(inputs, 1, bias=True)


def own_loss(outputs, targets):
    return nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], targets.float())


@pytest.mark.parametrize(
    ("keys", "compared"),
    [
        ({"model": own}, True),
        ({"model": own, "training": {"loss": own_loss}}, True),
        ({"model": other}, False),
        ({"model": own, "ignore": ["amount", "age"]}, False),
    ],
)
def test_a_holder_is_compared_only_with_its_own_code_and_columns(space, train, keys, compared):
    space.publish(train(SOUND, model=own, rounds=1, training={"learning_rate": 0.02}))
    new = train(SOUND | keys, **keys)
    contests = new.history.summary.against.values()
    assert any(contest.won is not None for contest in contests) is compared


def test_no_alias_is_set_for_a_model_that_is_no_better_than_a_constant(space, train):
    tracked = space.publish(train(SOUND, label="city", ignore=["amount", "left"]))
    assert (tracked.model_uri, tracked.alias) == (f"models:/{space.name}/1", None)
    assert tracked.alias_note.startswith("@champion is not set: the model does not beat the best")


@pytest.mark.parametrize(
    ("flaw", "require", "why"),
    [
        ({}, {"auc": 0.7, "loss": 0.7}, None),
        ({}, {"auc": 0.999}, "asks for auc 0.999, but on held-out rows it is"),
        ({}, {"loss": 0.01}, "asks for loss 0.01"),
        ({}, {"acu": 0.5}, "there is only 'loss'"),
        ({"missed_best_round": ("va",)}, {}, "lacked 'va'"),
        ({"metrics": {"validation": {}}, "against_constant": Contest()}, {}, "no rows were held"),
        ({"start_hash": "s", "start_from": "old", "against": {"s": Contest()}}, {}, "start old"),
    ],
)
def test_each_objection_is_named(churn, flaw, require, why):
    found = objection(churn.history.summary.model_copy(update=flaw), None, require)
    assert found is None if why is None else why in found


def test_a_holder_that_fedloom_did_not_register_keeps_the_alias(churn):
    assert "could not be compared" in objection(churn.history.summary, Holder("1", None), {})


def test_require_needs_an_alias():
    with pytest.raises(InputError, match="needs alias"):
        loading.load(keys=SOUND | {"name": "churn", "mlflow": {"require": {"auc": 0.7}}})
