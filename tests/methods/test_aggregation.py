import numpy as np
import pytest
import torch

from fedloom.methods import aggregation

STACK = np.array([[1, 10], [2, -50], [3, 30], [7, 20], [100, 0]], np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_claim_5_aggregation_is_the_weighted_mean(dtype):
    updates = [np.full(70_000, value, dtype) for value in (1, 2, 8)]
    mean = aggregation.weighted_mean(iter(updates), np.array([0.5, 0.25, 0.25]))
    assert mean.dtype == dtype
    assert set(mean) == {3}
    assert set(updates[0]) == {1}


def test_the_mean_of_nothing_is_refused():
    with pytest.raises(ValueError, match="at least one"):
        aggregation.weighted_mean([], [])


def test_median_of_an_odd_and_an_even_number_of_sites():
    assert aggregation.median(STACK).tolist() == [3, 10]
    assert aggregation.median(STACK[:4]).tolist() == [2.5, 15]
    assert aggregation.median(STACK).dtype == np.float32


@pytest.mark.parametrize(("share", "expected"), [(0.1, [22.6, 2]), (0.2, [4, 10]), (0.49, [3, 10])])
def test_trimmed_mean_drops_whole_sites_at_both_ends(share, expected):
    assert aggregation.trimmed_mean(STACK, share).tolist() == pytest.approx(expected)


def test_trimming_is_not_misled_by_rounding():
    stack = np.array([0.0] * 71 + [1.0] * 29)[:, None]
    assert aggregation.trimmed_mean(stack, 0.29).tolist() == [0]


def test_squared_distances_add_up_over_slices():
    whole = aggregation.squared_distances(STACK)
    assert whole[0].tolist() == [0, 3601, 404, 136, 9901]
    parts = aggregation.squared_distances(STACK[:, :1]) + aggregation.squared_distances(
        STACK[:, 1:]
    )
    assert parts.tolist() == whole.tolist()


@pytest.mark.parametrize(("bad", "kept"), [(0, [0, 1, 2, 3, 4]), (1, [0, 1, 2, 3]), (2, [0, 2, 3])])
def test_krum_drops_the_sites_farthest_from_their_neighbours(bad, kept):
    assert aggregation.krum_choice(aggregation.squared_distances(STACK), bad).tolist() == kept


def test_krum_always_keeps_a_site():
    assert aggregation.krum_choice(np.zeros((1, 1)), 1).tolist() == [0]


def test_fedadam_is_adam_on_the_negated_update():
    reference = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    adam = torch.optim.Adam([reference], lr=0.03, betas=(0.9, 0.99), eps=1e-3)
    model, first, second = np.zeros((3, 3))
    for round, update in enumerate(np.random.default_rng(0).normal(size=(4, 3)), 1):
        step, first, second = aggregation.fedadam(update, first, second, round=round, rate=0.03)
        model = model + step
        reference.grad = torch.from_numpy(-update)
        adam.step()
    np.testing.assert_allclose(model, reference.detach().numpy(), rtol=1e-12)
