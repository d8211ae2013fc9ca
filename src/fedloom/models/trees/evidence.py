"""A site's gradient and update, for the weighting. The growing leaves' values are the parameters.

Each is scaled by the root of its share of all rows. A site's part in a round's move is then minus
its gradient times one rate, and inner products are changes of the loss. Leaves are hashed by a
name that lasts, so that a round's gradient meets the update of the round before.
"""

import numpy as np

from fedloom import limits
from fedloom.methods.weighting.sketch import SKETCH_SIZE
from fedloom.models.trees.bins import Floats, Ints
from fedloom.models.trees.forest import starts
from fedloom.models.trees.growing import Booster
from fedloom.models.trees.summing import Followed

_ROWS = 2048  # for each of the two gradients


def measured(
    followed: Followed, booster: Booster, gradients: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The gradient of the present leaves; and with their parents', on two samples of rows."""
    rows = rng.choice(len(gradients), min(len(gradients), 2 * _ROWS), replace=False)
    halves = np.array_split(rows, 2) if len(rows) >= 2 * limits.MIN_ROWS else [rows, rows]
    parts = np.array([_hashed(followed, booster, gradients[half], half) for half in halves])
    return parts[:, 0].mean(axis=0), parts.sum(axis=1)


def _hashed(followed: Followed, booster: Booster, gradients: Floats, rows: Ints) -> list[Floats]:
    forest, probe = booster.forest, booster.probe
    firsts, count = starts(probe.sizes)[:-1], len(probe.is_open)
    leaves = np.concatenate([followed.leaves(slot, rows) + at for slot, at in enumerate(firsts)])
    parts = (np.ones(len(rows)), *gradients.T)
    sums = [np.bincount(leaves, np.tile(part, len(firsts)), count) for part in parts]
    by_leaf = np.column_stack([booster.masses, *sums])
    nodes, trees = forest.leaves_of(probe.trees), np.repeat(probe.trees, probe.sizes)

    splits = np.flatnonzero(forest.jumps)
    lefts = splits + forest.jumps[splits]
    of_leaves = np.isin(lefts, nodes) & (forest.jumps[lefts + 1] == 0)
    left = nodes.searchsorted(lefts[of_leaves])
    names = (trees << 16) - forest.roots[trees]
    return [
        _sketch(names + nodes, by_leaf) / len(rows),
        _sketch(names[left] + splits[of_leaves], by_leaf[left] + by_leaf[left + 1]) / len(rows),
    ]


def _sketch(names: Ints, sums: Floats) -> Floats:
    """`sums` holds each node's share of all rows, the site's rows in it, and their gradients."""
    shown = sums[:, 1] >= limits.MIN_ROWS
    values = sums[shown, 2:] / np.sqrt(sums[shown, :1])
    mixed = (names[shown, None] * values.shape[1] + np.arange(values.shape[1])).astype(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0x9E3779B97F4A7C15)
    places = (mixed >> np.uint64(40)).astype(np.intp).ravel() % (2 * SKETCH_SIZE)
    added, taken = np.bincount(places, values.ravel(), 2 * SKETCH_SIZE).reshape(2, -1)
    return np.asarray(added - taken, np.float64)
