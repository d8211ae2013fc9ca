"""The coordinator's part: a round's sum splits every growing leaf once, and moves its values.

The scores move by the mean of all growing trees' Newton steps, so trees that learn the same thing
do not overshoot together. A full-grown tree gives its slot to a new one.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fedloom.models.trees import monotone, probe, splitting
from fedloom.models.trees.bins import Floats, Ints
from fedloom.models.trees.forest import Forest, quantised
from fedloom.models.trees.line import Line
from fedloom.models.trees.probe import Probe
from fedloom.seeds import derive

_SLOTS = 64
_MAX_VALUES = 350_000  # of the growing leaves, over all outputs: with two 8-byte words each, 5.6 MB
_MAX_SPLITS = 3000  # in a round; those that gain most
_MOMENTUM = 0.4
_MAX_ODDS = 2.0  # a Newton step on a rare class can be hundreds of times too long
_LEAST_L2 = 1e-3
_FADING = 0.8  # of a column's past gains, in a round


@dataclass(frozen=True, eq=False)
class Rules:
    regression: bool
    max_depth: int
    learning_rate: float
    lambda_l2: float
    min_data_in_leaf: int
    monotone: Ints  # -1, 0 or 1 for each column
    seed: int
    line: Line | None = None


@dataclass(frozen=True, eq=False)
class Booster:
    """A training between two rounds."""

    forest: Forest
    probe: Probe
    levels: Ints  # that each growing tree has left
    moves: NDArray[np.float32]  # the last, of each growing leaf
    masses: Floats  # each growing leaf's share of all rows
    record: Floats  # each column's fading gains, and how often it was tried
    directions: Floats  # of the linear part's last steps


def begin(forest: Forest, rules: Rules) -> Booster:
    """The first trees stop at different depths, so that some end in every round."""
    outputs, record = len(forest.base), np.zeros((2, len(forest.bins.counts)))
    slots = int(np.clip(_MAX_VALUES // (16 * outputs), 1, _SLOTS))
    trees, forest = len(forest.sizes) + np.arange(slots), forest.planted(slots)
    return Booster(
        forest,
        _probe(forest, trees, np.ones(slots, bool), record, rules, 0),
        levels=rules.max_depth - np.arange(slots) % rules.max_depth,
        moves=np.zeros((slots, outputs), np.float32),
        masses=np.ones(slots),
        record=record,
        directions=rules.line.newton.no_directions(np.float64) if rules.line else np.zeros(0),
    )


def answer_length(booster: Booster, rules: Rules, round: int) -> int:
    return booster.probe.length + (rules.line.length(round) if rules.line else 0)


def step_rate(rules: Rules) -> float:
    """About how far a leaf moves, for a mean gradient of 1 over its rows."""
    return _rate(rules.learning_rate, np.ones(1)) / _SLOTS * (1 if rules.regression else 4)


def grow(booster: Booster, total: Floats, rules: Rules, round: int) -> Booster:
    """`total` is the sum of the sites' answers: to the booster's probe, and for its line."""
    before, asked, directions = booster.forest, booster.probe, booster.directions
    (by_leaf, by_cell), outputs = asked.parts(total), len(before.base)
    if rules.line:
        before, directions = rules.line.step(before, directions, total[asked.length :], round)
    found = splitting.best_splits(
        asked,
        by_cell,
        is_category=before.bins.is_category,
        monotone=rules.monotone,
        l2=rules.lambda_l2 + _LEAST_L2,
        least_rows=rules.min_data_in_leaf,
        most=np.clip(_MAX_VALUES // outputs - len(asked.is_open), 0, _MAX_SPLITS),
    )
    old = before.leaves_of(asked.trees)
    forest, sources = before.split(old[found.leaves], asked.columns[found.entries], found.rights)
    leaves = forest.leaves_of(asked.trees)
    places = forest.leaves_before[leaves]
    parents, sides = (
        before.leaves_before[old].searchsorted(sources[places] // 2),
        sources[places] % 2,
    )
    is_new = np.isin(parents, found.leaves)
    splits = found.leaves.searchsorted(parents[is_new])
    of_new = found.sides[:, splits, sides[is_new]]

    derivatives = by_leaf[:, parents]
    # Histograms for each class would be too large, so there a new leaf learns a round later.
    if outputs == 1:
        derivatives[:, is_new, 0] = of_new[:2]
    rate = _rate(rules.learning_rate, by_leaf[1].sum(axis=0)) / len(asked.trees)
    forest, moves = _moved(forest, leaves, derivatives, rate, booster.moves[parents], rules)
    masses = booster.masses[parents]
    masses[is_new] *= of_new[2] / found.sides[2].sum(axis=1)[splits]

    slots = np.repeat(np.arange(len(asked.trees)), asked.sizes)[parents]
    is_open = asked.is_open[parents] & (booster.levels > 1)[slots]
    is_open[is_new] &= of_new[2] >= 2 * rules.min_data_in_leaf
    goes_on = np.bincount(slots, is_open | (is_new & (outputs > 1))) > 0
    kept, count = goes_on[slots], int((~goes_on).sum())
    trees = np.append(asked.trees[goes_on], len(forest.sizes) + np.arange(count))
    forest, record = forest.planted(count), _FADING * booster.record + _tried(booster, found)
    return Booster(
        forest,
        _probe(forest, trees, np.append(is_open[kept], np.ones(count, bool)), record, rules, round),
        levels=np.append(booster.levels[goes_on] - 1, np.full(count, rules.max_depth)),
        moves=np.pad(moves[kept], ((0, count), (0, 0))),
        masses=np.append(masses[kept], np.ones(count)),
        record=record,
        directions=directions,
    )


def _moved(
    forest: Forest,
    leaves: Ints,
    derivatives: Floats,
    rate: float,
    last: NDArray[np.float32],
    rules: Rules,
) -> tuple[Forest, NDArray[np.float32]]:
    """After a step of these leaves, and how far each has moved."""
    gradients, curvature = derivatives[0], derivatives[1] + rules.lambda_l2 + _LEAST_L2
    steps, places = -gradients / curvature, forest.leaves_before[leaves]
    if not rules.regression:
        steps = steps.clip(-_MAX_ODDS, _MAX_ODDS)
    moved = forest.values[places] + quantised(rate * steps + _MOMENTUM * last)
    if rules.monotone.any():
        moved[:, 0] = monotone.constrained(
            forest, rules.monotone, leaves, moved[:, 0], curvature[:, 0]
        )
    values = forest.values.copy()
    values[places] = moved
    return replace(forest, values=values), values[places] - forest.values[places]


def _rate(learning_rate: float, hessians: Floats) -> float:
    """A round stands for about ten of LightGBM's, and no rate takes it past a stable 2."""
    rate = 2 * (1 - (1 - learning_rate) ** 10)
    if len(hessians) == 1:
        return rate
    # Each class takes its step as if the others stood still: between two that is twice too far.
    shares = hessians / (hessians.sum() + _LEAST_L2)
    return float(min(1.5 * rate, 2) * (1 - (shares**2).sum()))


def _tried(booster: Booster, found: splitting.BestSplits) -> Floats:
    columns, count = booster.probe.columns, booster.record.shape[1]
    gains = np.bincount(found.entries, found.gains, len(columns))
    gains = gains * len(gains) / (gains.sum() or 1)
    return np.stack([np.bincount(columns, part, count) for part in (gains, None)])


def _probe(
    forest: Forest,
    trees: Ints,
    is_open: NDArray[np.bool_],
    record: Floats,
    rules: Rules,
    round: int,
) -> Probe:
    return probe.draw(
        trees,
        (forest.sizes[trees] + 1) // 2,
        is_open,
        bins=forest.bins,
        outputs=len(forest.base),
        merits=(record[0] + 1) / (record[1] + 1),
        rng=np.random.default_rng(derive(rules.seed, "probe", round)),
    )
