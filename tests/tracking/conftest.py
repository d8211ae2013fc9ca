import pytest

from fedloom.config.blocks import Mlflow
from fedloom.tracking.tracker import Tracker
from tests.tracking import trainings


@pytest.fixture(scope="session")
def churn(tmp_path_factory):
    """Three rounds at four sites, of which one has an odd name and inverted labels."""
    keys = trainings.horizontal() | {"test": trainings.table(seed=99), "compare_alone": True}
    return trainings.train(tmp_path_factory.mktemp("churn"), **keys)


@pytest.fixture(scope="session")
def joint(tmp_path_factory):
    return trainings.train(tmp_path_factory.mktemp("joint"), **trainings.vertical())


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    uri = f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"
    Tracker(Mlflow(uri=uri), "any", keep_weights=False).connect()
    return uri


@pytest.fixture
def space(store):
    return trainings.Space(store)
