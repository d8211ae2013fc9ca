"""Times to an event, of which some are censored. A higher risk means an earlier event."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.limits import MIN_ROWS

Array = NDArray[Any]

_EARLY = 0.4  # a gathered hazard, by which a third have had their event
_MOST_ROWS = 200  # of a class; more would show how sound sites differ, as if it were a fault


def concordant_pairs(risks: Array, times: Array, events: Array) -> tuple[float, float]:
    """Harrell's: the pairs that the risks put in order, a tie as half, and all that have one.

    A pair has an order if the first had its event before the other's time, or when it was censored.
    """
    places = 2 * np.unique(times, return_inverse=True)[1] + (events == 0)
    ranks, span, first = np.unique(risks, return_inverse=True)[1], 2 * len(times), events != 0

    def later(groups: Array, ones: Array, others: Array) -> int:
        """Pairs within a group, with the other later than the one."""
        keys, starts = np.sort((groups * span + places)[others]), groups[ones] * span
        ends = np.searchsorted(keys, starts + span)
        return int((ends - np.searchsorted(keys, starts + places[ones], "right")).sum())

    # Of two ranks, the higher has a 1 in the first bit that differs.
    bits = [(bit, ranks >> bit & 1) for bit in range(int(ranks.max()).bit_length())]
    right = sum(later(ranks >> bit + 1, first & (high == 1), high == 0) for bit, high in bits)
    every = np.ones(len(times), bool)
    return right + later(ranks, first, every) / 2, later(0 * ranks, first, every)


def residuals(times: Array, events: Array) -> Array:
    """Each row's event, less the hazard that it had gathered by then (Nelson and Aalen)."""
    _, places, counts = np.unique(times, return_inverse=True, return_counts=True)
    hazards = np.bincount(places, events) / counts[::-1].cumsum()[::-1]
    found: Array = events - hazards.cumsum()[places]
    return found


def as_classes(inputs: Array, times: Array, events: Array) -> tuple[Array, Array]:
    """Inputs and classes: 1 for an early event, and 0 for a row that outlasted most of those.

    The inputs are scaled so that the classes lie about as far apart at every sound site,
    whatever its patients, baseline hazard and follow-up.
    """
    hazards, happened = events - residuals(times, events), events != 0
    early = happened & (hazards <= max(_EARLY, hazards[happened].min(initial=np.inf)))
    lasting = ~early & (times >= (np.median(times[early]) if early.any() else np.inf))
    groups = [inputs[rows][:_MOST_ROWS] for rows in (lasting, early)]
    if min(map(len, groups)) < MIN_ROWS:  # through the centre, each class would show the other
        return inputs[:0], np.zeros(0)
    variances = inputs.var(axis=0)
    floor = 0.2 * variances.sum() / max(int(np.count_nonzero(variances)), 1) + 1e-30
    # The distance grows with the variance for a weak effect, and with its root for a strong one.
    scale = (variances + floor) ** 0.75
    centre = (groups[0].mean(axis=0) + groups[1].mean(axis=0)) / 2
    return (np.vstack(groups) - centre) / scale, np.repeat([0, 1], list(map(len, groups)))


def leads(risks: Array, times: Array, events: Array) -> Array:
    """The rows' terms of a log-rank test for trend. Risks that say nothing give a mean of 0."""
    _, places, counts = np.unique(risks, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[places] / len(risks)
    found: Array = residuals(times, events) * (ranks - 0.5)
    return found
