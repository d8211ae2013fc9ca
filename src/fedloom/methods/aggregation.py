"""Ways to join the sites' updates. Each works on any slice of the parameters.

A `stack` has one row for each site. Results keep the updates' own float type.
"""

from collections.abc import Iterable

import numpy as np

_PIECE = 2**16  # values scaled at a time, so that the scaled copy stays in the cache

# The values of Reddi et al., "Adaptive Federated Optimization".
_FIRST_DECAY = 0.9
_SECOND_DECAY = 0.99
_ADAPTIVITY = 1e-3


def weighted_mean(updates: Iterable[np.ndarray], weights: Iterable[float]) -> np.ndarray:
    """Claim 5: the sum of weight times update, holding one update at a time.

    The weights are not rescaled, since clipping leaves their sum under 1.
    """
    total: np.ndarray | None = None
    for update, weight in zip(updates, weights, strict=True):
        if total is None:
            total = update * float(weight)
            continue
        for start in range(0, len(total), _PIECE):
            total[start : start + _PIECE] += update[start : start + _PIECE] * float(weight)
    if total is None:
        raise ValueError("Expected at least one update, got none.")
    return total


def median(stack: np.ndarray) -> np.ndarray:
    """Each parameter's median over the sites."""
    return trimmed_mean(stack, 0.5)


def trimmed_mean(stack: np.ndarray, share: float) -> np.ndarray:
    """Each parameter's mean without its lowest and its highest `share` of the sites."""
    sites = len(stack)
    # 0.29 * 100 falls just short of 29.
    cut = min(int(round(share * sites, 9)), (sites - 1) // 2)
    mean: np.ndarray = np.sort(stack, axis=0)[cut : sites - cut].mean(axis=0)
    return mean


def squared_distances(stack: np.ndarray) -> np.ndarray:
    """Between every two sites, in float64. Those of a vector's slices add up to the vector's."""
    products = np.zeros((len(stack), len(stack)))
    for start in range(0, stack.shape[1], _PIECE):
        piece = stack[:, start : start + _PIECE].astype(np.float64)
        products += piece @ piece.T
    squares = np.diag(products)
    distances: np.ndarray = np.maximum(squares[:, None] + squares - 2 * products, 0)
    return distances


def krum_choice(distances: np.ndarray, bad: int) -> np.ndarray:
    """Multi-Krum: the rising indices of all sites but the `bad` farthest from their neighbours."""
    sites = len(distances)
    neighbours = max(sites - bad - 2, 1)
    scores = np.sort(distances, axis=1)[:, 1 : neighbours + 1].sum(axis=1)
    return np.sort(np.argsort(scores, kind="stable")[: max(sites - bad, 1)])


def fedadam(
    update: np.ndarray, first: np.ndarray, second: np.ndarray, *, round: int, rate: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One step of Adam along the mean update, and the new moments. They are 0 before round 1."""
    first = _FIRST_DECAY * first + (1 - _FIRST_DECAY) * update
    second = _SECOND_DECAY * second + (1 - _SECOND_DECAY) * np.square(update)
    spread = np.sqrt(second / (1 - _SECOND_DECAY**round)) + _ADAPTIVITY
    return rate / (1 - _FIRST_DECAY**round) * first / spread, first, second
