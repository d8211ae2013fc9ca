"""The numbers that do not belong with the rest of their column: typing errors, and sentinels.

A long tail thins out step by step, and a wild value lies beyond a gap. So what counts is the gap,
and the longer the tail before it or the fewer the rows, the wider it must be.
"""

import math
import re

import numpy as np

from fedloom import limits
from fedloom.data.rows import Floats, Indices, Mask
from fedloom.data.schema import Moments

_GAP = (5, 50)  # how many times as far out as the last tame value, after a short and a long tail
_CODE = re.compile(r"-1|-9|-?(9+[789]|7{2,}|8{2,})(\.9+)?")


def wild(values: Floats, *, of_label: bool = False) -> Mask:
    """A row with a wild label is lost, and a wild cell only flagged, so labels need more proof."""
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if len(distinct) < 3:
        return np.zeros(len(values), bool)
    found = _beyond_a_gap(distinct, counts, of_label)
    tame = np.flatnonzero(~found)
    for end, rest in ((tame[0], tame[1:]), (tame[-1], tame[-2::-1])):
        if min(int(counts[end]), len(rest)) >= limits.MIN_ROWS:
            found[end] = _is_sentinel(distinct[end], distinct[rest], of_label)
    return np.isin(values, distinct[found])


def moments(values: Floats) -> Moments | None:
    """Of the values that are not NaN, if there are enough of them to be told."""
    values = values[~np.isnan(values)]
    if len(values) < limits.MIN_ROWS:
        return None
    mean, deviation = float(values.mean()), float(values.std())
    kurtosis = np.square(np.square((values - mean) / deviation)).mean() if deviation else 1
    # Rounded up, or it would tell the largest value of a long tail.
    rounded = 2 ** math.ceil(math.log2(max(kurtosis, 1)))
    return Moments(count=len(values), mean=mean, deviation=deviation, kurtosis=rounded)


def _beyond_a_gap(distinct: Floats, counts: Indices, of_label: bool) -> Mask:
    # By distinct values more than by rows, since a sentinel may fill most of its column.
    weights = np.log1p(counts).cumsum()
    distances = np.abs(distinct - distinct[np.searchsorted(weights, weights[-1] / 2)])
    order = np.argsort(distances, kind="stable")
    distances, rows = distances[order], counts[order]
    tail = distances / distances[len(distances) // 2]
    varied = np.maximum(rows.cumsum() - np.maximum.accumulate(rows), 1)
    needed = distances * tail.clip(*_GAP) * (1 + 100 / varied)
    found = np.zeros(len(distinct), bool)
    for cut in np.flatnonzero(distances[1:] > needed[:-1]) + 1:
        if cut >= max(2, len(distinct) / 2) and _are_few(order[cut:], distinct, counts, of_label):
            found[order[cut:]] = True
            break
    return found


def _are_few(beyond: Indices, distinct: Floats, counts: Indices, of_label: bool) -> bool:
    """Or else they are a second population, such as firms among private customers."""
    common = counts[beyond] >= limits.MIN_ROWS
    unexplained = sum(not _is_code(value, distinct) for value in distinct[beyond[common]])
    # Among a few levels, such as doses, a far one is just another.
    share, most = (0.02, 0) if of_label else (0.1, len(distinct) > limits.MIN_ROWS)
    return bool(unexplained <= most and counts[beyond[~common]].sum() <= 2 + share * counts.sum())


def _is_sentinel(value: float, rest: Floats, of_label: bool) -> bool:
    """A usual code at the end of the range needs only a small gap. `rest` begins beside it."""
    is_apart = abs(value - rest[0]) > abs(rest[len(rest) // 4] - rest[len(rest) * 3 // 4])
    if of_label:
        return bool(is_apart and _is_code(value, rest))
    return bool((value == 0 or _is_code(value, rest)) and (is_apart or value < 0 <= rest[0]))


def _is_code(value: float, column: Floats) -> bool:
    """Among prices, which mostly end in 9, so may the highest."""
    if not _CODE.fullmatch(f"{value:.15g}"):
        return False
    nines = [f"{other:.15g}".endswith("9") for other in column[:: len(column) // 50 + 1]]
    return value < 0 or 2 * sum(nines) < len(nines)
