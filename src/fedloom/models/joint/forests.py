"""Trees that one site grows on its own rows, on top of scores that it already has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.methods import metrics, targets
from fedloom.models.trees import bins, forest, growing, summing
from fedloom.models.trees.forest import Binned, Forest

Array = NDArray[Any]
Mask = NDArray[np.bool_]

_ROUNDS, _PATIENCE = 30, 4
_EXPLAINED = 8  # columns; each costs a further walk down all trees


def grown(
    values: Array,
    categories: Sequence[int],
    wanted: Array,
    offsets: Array,
    held: Mask,
    rules: growing.Rules,
    classes: int,
) -> Forest:
    """The best on the rows in `held`. `categories` counts those of each of the first columns."""
    counts = [*categories, *[0] * (len(values) - len(categories))]
    agreed = bins.agreed([n or _edges(x[~held]) for n, x in zip(counts, values, strict=True)])
    cells, best = binned(values, agreed), forest.constant(agreed, np.zeros(wanted.shape[1]))
    rules = replace(rules, monotone=np.zeros(len(values), np.intp))
    training, held_out = (summing.Followed(cells.compress(x, axis=1)) for x in (~held, held))
    booster, weights = growing.begin(best, rules), np.ones(int((~held).sum()))
    truth, losses = targets.hard_labels(wanted[held], classes), []
    for round in range(_ROUNDS + 1):
        for rows in (training, held_out):
            rows.move_to(round, booster.forest, booster.probe.trees)
        losses.append(metrics.row_losses(held_out.scores + offsets[held], truth, classes).sum())
        if losses[-1] <= min(losses):
            best = booster.forest
        elif round - np.argmin(losses) >= _PATIENCE:
            break
        predicted = metrics.predictions(training.scores + offsets[~held], classes)
        slopes = summing.derivatives(predicted, wanted[~held], weights, regression=not classes)
        total = summing.sums(training, booster.probe, *slopes, weights)
        booster = growing.grow(booster, total, rules, round + 1)
    return best


def binned(values: Array, agreed: bins.Bins) -> Binned:
    """A category's value is its bin."""
    result = np.empty(values.shape, np.uint8)
    for number, edges in enumerate(agreed.edges_by_column()):
        column = values[number].astype(np.float64)
        result[number] = column if agreed.is_category[number] else bins.of_numbers(column, edges)
    return result


def effect(trees: Forest, values: Array, columns: Any, usual: float | None) -> Array:
    """The scores, less those with `usual` in these columns. None is their middle bin."""
    changed = values.copy()
    changed[columns] = usual or 0
    cells, others = binned(values, trees.bins), binned(changed, trees.bins)
    if usual is None:  # but for a category, which then counts as missing
        others[columns] = (trees.bins.counts // 2 * ~trees.bins.is_category)[columns, None]
    moved: Array = trees.scores(cells) - trees.scores(others)
    return moved


def most_split(trees: Forest, columns: int) -> list[int]:
    """Of the first `columns`."""
    splits = np.bincount(trees.columns, minlength=columns)[:columns]
    return [int(n) for n in np.argsort(-splits, kind="stable")[:_EXPLAINED] if splits[n]]


def _edges(values: Array) -> Array:
    values = values.astype(np.float64)
    return bins.edges(bins.survey(values), float(values.mean()), float(values.std()))
