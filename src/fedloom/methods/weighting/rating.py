"""What a weighting rule is given, and what it answers. Arrays run over all sites, by name."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from fedloom.methods.weighting.evidence import Arrays

SUSPECT = 0.8  # a site whose trust is lower needs a look


@dataclass(frozen=True)
class Round:
    """An absent site has zeros."""

    present: np.ndarray
    sizes: np.ndarray
    updates: np.ndarray  # sketches
    norms: np.ndarray
    evidence: Arrays  # each of the sites' arrays, stacked
    influence: np.ndarray  # each site's mean ablation influence on the others
    outputs: int
    memory: Arrays  # what the rule kept last round; empty in round 1
    step_rate: float | None = None  # if each update is one step down the site's whole gradient
    sites: tuple[str, ...] = ()


@dataclass(frozen=True)
class Rating:
    shares: np.ndarray  # the weights of the sites present, before they are scaled to add up to 1
    contributions: np.ndarray
    trust: np.ndarray | float = 1.0
    scales: np.ndarray | float = 1.0
    notes: tuple[str, ...] = ()
    memory: Arrays = field(default_factory=dict)


class Finding(IntEnum):
    """The main thing that a round showed about a site."""

    HELPS = 1
    TOO_LITTLE = 2
    TOO_DIFFERENT = 3
    NO_MAJORITY = 4
    NOISY = 5
    OPPOSED = 6
    SWAPPED = 7
    BAD_UPDATES = 8
    FAINT = 9
