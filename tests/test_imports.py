"""A cold process pays for each import, so each part loads only the libraries that it needs."""

import pytest

from fedloom.protocol import Step
from tests.support.commands import python


def in_a_pod(*steps):
    return "import fedloom.components.pod" + "".join(f", fedloom.steps.{s}" for s in steps)


ASSEMBLIES = ", fedloom.modes.global_model.assembly, fedloom.modes.vertical.assembly"
UNCONNECTED = """
from fedloom.config.blocks import Mlflow
from fedloom.tracking import packaging, registry, report, tracker
tracker.Tracker(Mlflow(), "a", keep_weights=False).is_local
"""


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import fedloom.cli", "numpy pydantic torch kfp mlflow"),
        (in_a_pod("weigh", "route", "aggregate", "next_round") + ASSEMBLIES, "torch pandas mlflow"),
        (in_a_pod(*Step), "kfp"),
        (UNCONNECTED, "mlflow pandas torch"),
        ("import fedloom.cli, fedloom.runners.scoring", "torch scipy mlflow kfp"),
    ],
    ids=["help", "the coordinator's rounds", "any step", "tracking, until it connects", "scoring"],
)
def test_a_part_does_without_the_heavy_libraries(code, unwanted):
    imported = set(python(f"{code}\nimport sys; print(*sys.modules)").split())
    assert "fedloom" in imported
    assert not imported & set(unwanted.split())
