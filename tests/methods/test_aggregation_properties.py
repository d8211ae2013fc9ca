import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from fedloom.methods import aggregation

STACKS = arrays(
    np.float64, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.floats(-1e3, 1e3)
)


@given(STACKS, st.data())
def test_the_streamed_mean_is_numpys_and_leaves_the_updates_alone(stack, data):
    weights = data.draw(arrays(np.float64, len(stack), elements=st.floats(0.01, 1)))
    before = stack.copy()
    found = aggregation.weighted_mean(iter(stack), weights / weights.sum())
    assert found == pytest.approx(np.average(stack, axis=0, weights=weights), abs=1e-9)
    assert np.array_equal(stack, before)


@given(STACKS)
def test_the_median_is_numpys(stack):
    assert aggregation.median(stack) == pytest.approx(np.median(stack, axis=0))


@given(STACKS, st.floats(-1e12, 1e12))
def test_one_wild_site_cannot_move_a_trimmed_mean_outside_the_others_range(stack, wild):
    sound = np.vstack([stack, stack])
    together = np.vstack([sound, np.full(stack.shape[1], wild)])
    found = aggregation.trimmed_mean(together, 1 / len(together))
    assert (sound.min(axis=0) - 1e-9 <= found).all()
    assert (found <= sound.max(axis=0) + 1e-9).all()


@given(STACKS, st.integers(0, 9))
def test_distances_add_up_over_slices(stack, cut):
    found = sum(map(aggregation.squared_distances, (stack[:, :cut], stack[:, cut:])))
    assert found == pytest.approx(np.square(stack[:, None] - stack).sum(axis=2), abs=1e-6)
