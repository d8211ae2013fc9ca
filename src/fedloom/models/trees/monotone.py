"""Monotone constraints: below a split on such a column, no leaf of one side passes the other's."""

import numpy as np
from numpy.typing import NDArray

from fedloom.models.trees.bins import Floats, Ints
from fedloom.models.trees.forest import Forest, quantised


def constrained(
    forest: Forest, signs: Ints, leaves: Ints, values: Floats, weights: Floats
) -> Floats:
    """The values of whole trees' leaves, moved as far as each column's sign requires."""
    values, count = values.copy(), len(forest.jumps)
    rising = np.zeros(count, np.intp)
    # A split that parts only the missing cells from the others orders no two values.
    last = forest.bins.counts[forest.columns] - 1
    rights = forest.goes_right()
    rising[forest.jumps > 0] = signs[forest.columns] * (
        rights[:, 1] != rights[np.arange(len(last)), last]
    )
    parents, depths = np.arange(count), np.zeros(count, np.intp)
    for depth, splits in enumerate(forest.levels):
        children = (splits + forest.jumps[splits])[:, None] + [0, 1]
        parents[children], depths[children] = splits[:, None], depth + 1
    paths = [leaves]
    for depth in range(len(forest.levels), 1, -1):
        paths.append(np.where(depths[paths[-1]] == depth, parents[paths[-1]], paths[-1]))
    # From the roots down: a later cut stays within the earlier ones.
    for depth, nodes in enumerate(reversed(paths), 1):
        above = parents[nodes]
        sides = rising[above] * (2 * (nodes - above - forest.jumps[above]) - 1)
        bound = (sides != 0) & (depths[nodes] == depth)
        values[bound] = _parted(values[bound], above[bound], sides[bound] > 0, weights[bound])
    return values


def holds(forest: Forest, signs: Ints) -> bool:
    leaves, values = np.flatnonzero(forest.jumps == 0), forest.values[:, 0].astype(np.float64)
    kept = np.array_equal(values, constrained(forest, signs, leaves, values, np.ones(len(leaves))))
    return kept and not (signs.any() and forest.share[0])


def _parted(values: Floats, splits: Ints, is_high: NDArray[np.bool_], weights: Floats) -> Floats:
    distinct, splits = np.unique(splits, return_inverse=True)
    top_of_low, foot_of_high = np.full(len(distinct), -np.inf), np.full(len(distinct), np.inf)
    np.maximum.at(top_of_low, splits[~is_high], values[~is_high])
    np.minimum.at(foot_of_high, splits[is_high], values[is_high])
    mean = quantised(np.bincount(splits, values * weights) / np.bincount(splits, weights))
    border: Floats = mean.clip(*np.sort([top_of_low, foot_of_high], axis=0))[splits]
    return values.clip(np.where(is_high, border, -np.inf), np.where(is_high, np.inf, border))
