import pytest

from tests.support.plain import Bench


@pytest.fixture
def bench(here):
    return Bench(here)
