import numpy as np
import pytest

from fedloom.config.learning import Recipe
from fedloom.methods import drift


def test_a_schedules_reach_is_how_far_a_constant_gradient_moves_a_weight():
    plan, weight, velocity = Recipe(anneal=True).schedule(100, round=3), 0.0, 0.0
    for factor in plan.factors:
        velocity = 0.9 * velocity + 1
        weight += 0.05 * factor * velocity
    assert plan.reach(0.05, 0.9) == pytest.approx(weight)


def test_drift_is_a_sites_gradient_less_the_weighted_mean():
    drifts = {"a": np.array([1.0]), "b": np.array([-1.0]), "away": np.array([7.0])}
    found = drift.next_drifts(
        drifts, {"a": np.array([3.0]), "b": np.array([1.0])}, {"a": 0.75, "b": 0.25}
    )
    assert {site: value.item() for site, value in found.items()} == {"a": 1, "b": -3, "away": 7}
