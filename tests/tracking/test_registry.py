import dataclasses

import pytest

from fedloom.config.federation import Mlflow
from fedloom.errors import InputError
from fedloom.models import card
from fedloom.tracking import registry
from tests.tracking.trainings import Training, horizontal, train


@pytest.fixture(scope="module")
def newer(tmp_path_factory, churn):
    return train(tmp_path_factory.mktemp("newer"), **horizontal(), seed=1, rounds=2)


def test_the_alias_moves_to_a_newer_model_and_never_back(space, churn, newer):
    assert [space.publish(x).alias for x in (churn, newer, churn)] == ["champion", "champion", None]
    assert space.champion() == 2


def test_an_old_model_that_is_registered_late_does_not_take_the_alias(space, churn, newer):
    space.publish(newer)
    late = space.publish(churn)
    assert (late.model_uri, late.alias, space.champion()) == (f"models:/{space.name}/2", None, 1)


def test_a_repeat_does_not_undo_a_persons_rollback(space, churn, newer):
    space.publish(churn)
    space.publish(newer)
    space.client.set_registered_model_alias(space.name, "champion", "1")
    assert (space.publish(newer).alias, space.champion()) == (None, 1)


@pytest.mark.parametrize(
    "flaw", [{"beats_start": False}, {"beats_start": None}, {"missed_best_round": ("va",)}]
)
def test_an_undeserving_model_is_registered_without_the_alias(space, churn, flaw, tmp_path):
    summary = churn.history.summary.model_copy(update=flaw)
    history = dataclasses.replace(churn.history, summary=summary)
    tracked = space.publish(Training(churn.folder, history))
    assert (tracked.model_uri, tracked.alias) == (f"models:/{space.name}/1", None)
    assert registry.download(f"models:/{space.name}@champion", space.settings, tmp_path) is None


@pytest.mark.parametrize("ending", ["/1", "/latest", "@champion"])
def test_a_model_is_downloaded_by_version_or_alias(space, churn, ending, tmp_path):
    space.publish(churn)
    folder, uri = registry.download(f"models:/{space.name}{ending}", space.settings, tmp_path)
    assert uri == f"models:/{space.name}/1"
    assert folder.is_relative_to(tmp_path)
    assert card.read_card(folder).hash == churn.history.summary.model_hash


def test_a_model_that_is_yet_to_come_is_none(space, tmp_path):
    assert registry.download("models:/unheard-of@champion", space.settings, tmp_path) is None
    no_store = Mlflow(uri=f"sqlite:///{tmp_path}/mlflow.db")
    assert registry.download("models:/unheard-of/1", no_store, tmp_path) is None
    assert not list(tmp_path.iterdir())


def test_a_wrong_version_is_an_error_and_no_cold_start(space, churn, tmp_path):
    space.publish(churn)
    with pytest.raises(InputError, match=r"no version 7\. Its newest is 1"):
        registry.download(f"models:/{space.name}/7", space.settings, tmp_path)


def test_an_address_without_a_version_is_refused(space, tmp_path):
    with pytest.raises(InputError, match="Expected models:/NAME/3"):
        registry.download("models:/churn", space.settings, tmp_path)
