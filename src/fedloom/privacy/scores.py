"""How well a model fits some rows, as a few sums that one row moves by a length of at most 1."""

import math

import numpy as np

from fedloom.methods import metrics
from fedloom.methods.metrics import Array, Metrics
from fedloom.methods.paired import Paired

_MOST_LOSS, _MOST_ERROR = 4.0, 2.5  # of one row; an error is in the label's deviations
# What each sum is divided by: the most that a row adds, over its part of the length.
_PAIR_UNITS = np.array([1.5, 1.0]) / np.sqrt([0.8, 0.2])
_CLASS_UNITS = np.array([1.0, 1.0, 1.0, 1.5, 1.0]) / np.sqrt([0.1, 0.15, 0.2, 0.47, 0.08])
_NUMBER_UNITS = 1 / np.sqrt([0.15, 0.15, 0.45, 0.25])
_MOST_DOUBT = 0.05  # the noise in a share that is shown; a loss may have twice as much


def pairs(scores: Array, labels: Array, classes: int) -> Array:
    """Whether the model puts rows of different labels in the right order. See `read_pairs`."""
    return np.asarray(_pair_sums(scores, labels, classes) / _PAIR_UNITS)


def read_pairs(noisy: Array, noise: float) -> tuple[Array, Array]:
    """The pairs in the right order less those in the wrong, and all pairs, each over the rows.

    Then the deviations of their noise.
    """
    return noisy * _PAIR_UNITS, noise * _PAIR_UNITS


def held_out(scores: Array, labels: Array, classes: int) -> Array:
    if classes:
        losses = metrics.row_losses(scores, labels, classes)
        right = metrics.log_probabilities(scores).argmax(axis=1) == labels
        sums = [len(labels), _centred(right, 1), _centred(losses, _MOST_LOSS)]
        return np.array([*sums, *_pair_sums(scores, labels, classes)] / _CLASS_UNITS)
    errors = np.abs(scores[:, 0] - labels)
    sums = [
        len(labels),
        _centred(errors, _MOST_ERROR),
        *(_centred(values**2, _MOST_ERROR**2) for values in (errors, labels)),
    ]
    return np.array(sums / _NUMBER_UNITS)


def length(classes: int) -> int:
    return len(_CLASS_UNITS if classes else _NUMBER_UNITS)


def figures(noisy: Array, noise: float, classes: int, deviation: float) -> Metrics:
    """From `held_out` of any sites, added up. Those that are mostly noise are left out."""
    units = _CLASS_UNITS if classes else _NUMBER_UNITS
    sums, doubts = noisy * units, noise * units
    rows = max(sums[0], 1)

    def mean(place: int, most: float, allowed: float) -> float | None:
        centred = min(max(float(sums[place] / rows), -1), 1)
        doubt = math.hypot(doubts[place], doubts[0] * centred) / rows / 2 * most
        return (centred + 1) / 2 * most if doubt <= allowed else None

    found: Metrics = {}
    if classes:
        found = {"loss": mean(2, _MOST_LOSS, 2 * _MOST_DOUBT), "accuracy": mean(1, 1, _MOST_DOUBT)}
        if math.hypot(doubts[3], doubts[4]) < 2 * _MOST_DOUBT * sums[4]:
            found["auc"] = float(np.clip((1 + sums[3] / sums[4]) / 2, 0, 1))
    else:
        if (absolute := mean(1, _MOST_ERROR, _MOST_DOUBT)) is not None:
            found["mae"] = absolute * deviation
        if (squared := mean(2, _MOST_ERROR**2, 2 * _MOST_DOUBT)) is not None:
            found |= {"loss": squared / 2, "rmse": math.sqrt(squared) * deviation}
            if constant := mean(3, _MOST_ERROR**2, math.inf):
                found["r2"] = 1 - squared / constant
    return {name: value for name, value in found.items() if value is not None}


def over_constant(noisy: Array, noise: float, classes: int) -> Paired | None:
    """By the order of pairs, or by squared errors. Rows and noise both make its spread."""
    units = _CLASS_UNITS if classes else _NUMBER_UNITS
    sums, doubts = noisy * units, noise * units
    if (rows := float(sums[0])) < 2:
        return None
    if classes:
        lead, variance = sums[3], doubts[3] ** 2 + max(sums[4], doubts[4]) / 3
    else:
        lead, variance = sums[3] - sums[2], doubts[2] ** 2 + doubts[3] ** 2 + rows / 4
    return Paired(weight=rows, total=lead, squares=variance + lead**2 / rows)


def _centred(values: Array, most: float) -> float:
    return float(np.sum(2 * np.fmin(values, most) / most - 1))


def _pair_sums(scores: Array, labels: Array, classes: int) -> Array:
    """One more row joins n pairs, and dilutes the others: 1.5 for the first sum, 1 for the second.

    A number's label counts as above the mean or not.
    """
    labels, rows = (labels if classes else labels > 0).astype(np.intp), len(labels)
    views = metrics.log_probabilities(scores) if classes > 2 else np.hstack([-scores, scores])
    agreeing = 0
    for label in np.unique(labels):
        ordered, own = np.sort(views[:, label]), views[labels == label, label]
        below, up_to = ordered.searchsorted(own), ordered.searchsorted(own, "right")
        agreeing += int(np.sum(below - (rows - up_to)))
    different = rows**2 - np.square(np.bincount(labels)).sum()
    return np.array([count / (2 * max(rows, 1)) for count in (agreeing, different)])
