"""The coordinator tries to link the one-row cells of trees' histograms by their gradients."""

import numpy as np
import pytest

from fedloom.models.trees import growing
from fedloom.privacy import cells
from fedloom.runners import inline
from tests.support import people
from tests.support.stepping import replaced


def linked_rows(folder, classes):
    """How many gradients it finds again in five cells or more, each a range of some column."""
    seen = []

    def watching(grow, booster, total, *rest):
        gradients, _, counts = booster.probe.parts(total)[1]
        seen.append(gradients[counts == 1])
        return grow(booster, total, *rest)

    federation = people.federation(
        sites=people.sites(table=people.population(1200, classes=classes)),
        task="classification" if classes else "regression",
        model=None,
        rounds=8,
        patience=0,
    )
    with replaced(growing, "grow", watching):
        assert inline.train(federation, folder).model_type == "trees"
    assert len(seen[-1]) > 500
    return int((np.unique(seen[-1].round(5), return_counts=True)[1] >= 5).sum())


@pytest.mark.parametrize("classes", [0, 2])
def test_a_rows_cells_cannot_be_linked_by_its_gradient(tmp_path, monkeypatch, classes):
    assert linked_rows(tmp_path / "blurred", classes) == 0
    monkeypatch.setattr(cells, "blur", lambda *_: None)
    assert linked_rows(tmp_path / "exact", classes) > 10
