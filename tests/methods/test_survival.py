import itertools

import numpy as np
import pytest
import torch

from fedloom.methods import survival
from fedloom.models.torch.shaped.objective import LOSSES


@pytest.mark.parametrize("levels", [1, 3, 1000])
def test_concordance_counts_every_pair_that_has_an_order(levels):
    rng = np.random.default_rng(levels)
    risks, times, events = (rng.integers(n, size=70) for n in (levels, 9, 2))
    marks = [
        (np.sign(risks[i] - risks[j]) + 1) / 2
        for i, j in itertools.permutations(range(70), 2)
        if events[i] and (times[i] < times[j] or (times[i] == times[j] and not events[j]))
    ]
    assert survival.concordant_pairs(risks, times, events) == (sum(marks), len(marks))


def test_a_residual_is_the_event_less_the_hazard_so_far():
    found = survival.residuals(np.array([2.0, 1, 2, 3]), np.array([1.0, 1, 0, 0]))
    hazard = 1 / 4 + 1 / 3
    assert found == pytest.approx([1 - hazard, 3 / 4, -hazard, -hazard])


def test_rows_with_equal_times_are_at_risk_together():
    risks = torch.tensor([[1.0], [2.0], [4.0]]).log()
    losses = LOSSES["survival"](risks, torch.tensor([[5.0, 1], [5, 1], [1, 0]]))
    assert losses.exp().tolist() == pytest.approx([3, 3 / 2, 1])
