import pytest

from fedloom.config.blocks import Mlflow
from fedloom.errors import InputError
from fedloom.models import card
from fedloom.tracking import registry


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
