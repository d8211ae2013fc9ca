"""Times to an event, of which some are censored. A higher risk means an earlier event."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_EARLY = 0.7  # a gathered hazard, by which half have had their event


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


def contrasts(inputs: Array, times: Array, events: Array) -> Array:
    """For each early event, its inputs less the mean of those at risk (Schoenfeld), by variance.

    Their mean is about the Cox model's weights, whatever a site's patients, baseline hazard and
    follow-up. That of late events is not: by then the rows at risk are much alike.
    """
    order = np.argsort(-times, kind="stable")
    at_risk = np.searchsorted(-times[order], -times, "right")
    means = inputs[order].cumsum(axis=0)[at_risk - 1] / at_risk[:, None]
    hazards = events - residuals(times, events)
    early = (events != 0) & (hazards <= max(_EARLY, hazards[events != 0].min(initial=np.inf)))
    variances = inputs.var(axis=0)
    floor = 0.2 * variances.sum() / max(np.count_nonzero(variances), 1) + 1e-30
    found: Array = (inputs - means)[early] / (variances + floor)
    return found


def leads(risks: Array, times: Array, events: Array) -> Array:
    """The rows' terms of a log-rank test for trend. Risks that say nothing give a mean of 0."""
    _, places, counts = np.unique(risks, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2)[places] / len(risks)
    found: Array = residuals(times, events) * (ranks - 0.5)
    return found
