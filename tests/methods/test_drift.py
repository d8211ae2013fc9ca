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


def test_a_round_adds_a_sites_gradient_less_the_weighted_mean_to_its_drift():
    gradients, reach = np.array([4.0, 0.0]), 2.0
    own = 10 - reach * gradients
    assert drift.gained(own, own @ [0.75, 0.25], reach).tolist() == [1, -3]


def test_drifts_start_anew_when_the_weights_change():
    before = {"a": 0.5, "b": 0.3, "c": 0.2}
    assert drift.still_cancel(before, {"a": 0.501, "b": 0.299, "c": 0.2})
    assert not drift.still_cancel(before, {"a": 0.625, "b": 0.375, "c": 0.0})
    assert not drift.still_cancel(before, {"a": 0.625, "b": 0.375})
