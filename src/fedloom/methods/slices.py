"""Figures on a slice of the scored rows, such as a group, from a few sums that add up over sites.

A slice has no histogram: by their bins, rows could be followed from one column's slices to the
next's. So its AUC compares only rows of the same site.
"""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from fedloom import limits
from fedloom.frozen import Frozen
from fedloom.methods import intervals, metrics
from fedloom.methods.decisions import Confusion, Cut
from fedloom.methods.intervals import Intervals
from fedloom.methods.metrics import Array, Metrics
from fedloom.methods.paired import Paired

WIDTH = 8  # sums of a slice: its rows, those that only fill it up, and up to six by the task
MAX_ERROR = 1e3  # in deviations of the label
BAND_EDGES = np.linspace(-2.0, 2.0, 17)  # of the standardised prediction
_BANDS_SHOWN = 6


class Slice(Frozen):
    name: str
    rows: int
    strays: int = 0  # of these, the rows whose own group is too small to be shown
    metrics: Metrics
    intervals: Intervals = Field(default_factory=dict)


def sums(scores: Array, labels: Array, weights: Array, classes: int, cut: Cut) -> Array:
    terms: list[Array] = []
    ranking: tuple[float, ...] = ()
    if not classes:
        errors = np.clip(scores[:, 0] - labels, -MAX_ERROR, MAX_ERROR)
        terms = [errors, np.abs(errors), errors**2]
    elif classes > 2:
        terms = [scores.argmax(axis=1) == labels]
    elif len(labels):
        positive, flagged = labels == cut.positive, cut.flags(scores[:, 0])
        chances = np.exp(metrics.log_probabilities(scores)[:, cut.positive])
        terms = [positive, positive & flagged, ~positive & flagged, chances]
        size = (weights @ positive) * (weights @ ~positive) / weights.sum()
        auc = metrics.auc(metrics.tally(scores, labels, classes, weights))
        ranking = size, size * (auc or 0.0)
    found = [weights.sum(), 0.0, *(weights @ term for term in terms), *ranking]
    return np.pad(np.array(found), (0, WIDTH - len(found)))


def confusion(total: Array) -> Confusion:
    return Confusion(total[0], *total[2:5])


def shown(name: str, total: Array, classes: int, deviation: float) -> Slice:
    rows, values = float(total[0]), total[2:].tolist()
    figures: Metrics
    if not classes:
        bias, absolute, squares = (x * deviation ** max(1, n) for n, x in enumerate(values[:3]))
        figures = {"mae": absolute / rows, "rmse": math.sqrt(squares / rows), "bias": bias / rows}
        doubts = {"mae": intervals.of_size(absolute, squares, rows)}
        doubts["bias"] = Paired(weight=rows, total=bias, squares=squares).interval()
    elif classes > 2:
        figures = {"accuracy": values[0] / rows}
        doubts = {"accuracy": intervals.of_share(values[0] / rows, rows)}
    else:
        figures, doubts = confusion(total).figures()
        positives, _, _, expected, size, wins = values
        figures |= {"observed": positives / rows, "predicted": expected / rows, "auc": None}
        doubts["observed"] = intervals.of_share(positives / rows, rows)
        if size > 0.1:
            figures["auc"], doubts["auc"] = wins / size, intervals.of_ranking(wins / size, size)
    strays = round(total[1])
    return Slice(name=name, rows=round(rows), strays=strays, metrics=figures, intervals=doubts)


def safe(members: Sequence[Array]) -> list[bool]:
    """Which of these sets of rows can be summed, beside the sum over all rows. Large ones first.

    If some combination of the sums singled out k rows, the leverages of those would add up to 1 or
    more. So none of fewer than the floor exists while every leverage is under 1 / (floor - 1).
    """
    if not members:
        return []
    count = len(members[0])
    basis, leverage = [np.full(count, count**-0.5)], np.full(count, 1 / count)
    kept = [False] * len(members)
    for place in sorted(range(len(members)), key=lambda place: -members[place].sum()):
        rest = members[place].astype(np.float64)
        for known in basis:
            rest -= (known @ rest) * known
        if (length := np.linalg.norm(rest)) < 1e-6:  # it follows from those that are kept
            kept[place] = True
        elif (raised := leverage + (rest / length) ** 2).max() * (limits.MIN_ROWS - 1) < 1 - 1e-9:
            kept[place], leverage = True, raised
            basis.append(rest / length)
    return kept


def bands(predictions: Array) -> Array:
    """Each row's band. A site joins its neighbouring bands up to the floor of rows."""
    own = np.searchsorted(BAND_EDGES, predictions)
    joined = np.zeros(len(own), np.intp)
    for first, end in runs(np.bincount(own).tolist(), limits.MIN_ROWS):
        rows = (first <= own) & (own < end)
        joined[rows] = np.searchsorted(BAND_EDGES, np.median(predictions[rows]))
    return joined


def wide_bands(totals: Array) -> Iterator[tuple[float | None, float | None, Array]]:
    """Fewer, of about equal rows: where each begins and ends, and its sums."""
    edges = [None, *BAND_EDGES.tolist(), None]
    least = max(totals[:, 0].sum() / (_BANDS_SHOWN + 1), limits.MIN_ROWS)
    for first, end in runs(totals[:, 0].tolist(), least):
        yield edges[first], edges[end], totals[first:end].sum(axis=0)


def runs(sizes: Sequence[float], least: float) -> list[tuple[int, int]]:
    """Cuts a row of sizes into runs of at least `least`. What is left over joins the last."""
    starts, filled = [0], 0.0
    for place, size in enumerate(sizes):
        if (filled := filled + size) >= least:
            starts.append(place + 1)
            filled = 0.0
    return list(itertools.pairwise([*starts[: max(len(starts) - 1, 1)], len(sizes)]))
