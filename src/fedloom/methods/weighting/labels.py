"""How far each site's labels can be trusted. Doubt always counts in the site's favour."""

from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from fedloom.methods.weighting import panel, swaps, unrelated
from fedloom.methods.weighting.agreement import Agreement, measure
from fedloom.methods.weighting.evidence import TARGET_GROUPS, Arrays
from fedloom.methods.weighting.profiles import Profiles, line_up
from fedloom.methods.weighting.rating import SUSPECT, Finding

# Thresholds in standard errors. They count from the level that chance alone takes some site past
# in one federation of fifty: 2.6 with four sites, 3.5 with a hundred.
_SIGNAL = 1.9  # unless some site's contrast passes this, the labels cannot be rated at all
_OPPOSED = (-0.6, 0.0)  # of a score under 0: trust falls from 1 to 0
_OPPOSED_WITHIN = -1.1  # a contrast only has to back the score up, so it needs this much less
_SHORT = -0.6  # the benefit of the doubt, given to the site and taken from the bar
_SWAPPED = 1.0

_NOISY = (0.72, 0.96)  # of the bar: trust rises from 0 to 1
_ONE_GROUP = 0.85  # the share of a site's rows from which one group can speak for it
_OUTLANDISH = 0.1  # a voice under this means values on another scale than the others'
_UNRELATED = 0.25  # a score under this is no support for the panel
_NO_SWAPS = np.zeros((0, 3), np.int64)


@dataclass(frozen=True)
class LabelCheck:
    trust: np.ndarray
    score: np.ndarray
    findings: np.ndarray
    swapped: np.ndarray  # rows of site, class, class


def check(evidence: Arrays, outputs: int) -> LabelCheck:
    """From all sites' stacked evidence."""
    sites = len(evidence["counts"])
    profiles = line_up(evidence)
    if profiles is None:
        return _nobody_judged(sites, Finding.TOO_LITTLE)
    say = panel.choose(profiles)
    agreement = measure(profiles, say)
    level = NormalDist().inv_cdf(1 - 0.02 / max(sites, 4))
    if not np.any(np.abs(agreement.contrast) > level + _SIGNAL):
        return _nobody_judged(sites, Finding.TOO_LITTLE)

    opposed = np.interp(_opposition(profiles, agreement) - level, _OPPOSED, (1, 0))
    ranges = outputs == 1 and len(profiles.groups) == TARGET_GROUPS
    lenient = replace(agreement, strangeness=agreement.strangeness + ranges * _narrowness(profiles))
    related = unrelated.trust(profiles, say, level, ranges=ranges)
    noisy = np.interp(panel.standing(lenient, say, level + _SHORT), _NOISY, (0, 1))
    noisy = np.minimum(noisy, related)
    trust = np.minimum(opposed, noisy)
    score = np.clip(agreement.score, -1, 1.5)
    against = (trust < 1) & (score < _UNRELATED)
    outlandish = profiles.voice < _OUTLANDISH
    helping = (agreement.certainty > 2) & ~against & ~outlandish
    backing = helping | (agreement.contrast > 2) & (score > 0) & ~against
    # Labels that say nothing are no rival view.
    if trust.min() < 1 and backing.sum() <= max((against & (related == 1)).sum(), 1):
        return _nobody_judged(sites, Finding.NO_MAJORITY)

    swapped = swaps.find(profiles, say, level + _SWAPPED) if outputs > 1 else _NO_SWAPS
    trust[swapped[:, 0]] = 0
    conditions = {
        Finding.OPPOSED: opposed < SUSPECT,
        Finding.SWAPPED: np.isin(np.arange(sites), swapped[:, 0]),
        Finding.NOISY: noisy < SUSPECT,
        Finding.FAINT: helping & (score < _UNRELATED),
        Finding.HELPS: helping,
        Finding.TOO_DIFFERENT: outlandish | (agreement.strangeness > 1) & (agreement.error < 0.25),
    }
    findings = np.select(list(conditions.values()), list(conditions), Finding.TOO_LITTLE)
    return LabelCheck(trust, score, findings, swapped)


def _narrowness(profiles: Profiles) -> np.ndarray:
    """How unlike the usual a site's range of targets is.

    With a narrow range, its rows of each group lie close to the cuts and so to each other, just as
    if its labels were noisy. But noise leaves the range as it is.
    """
    distance: np.ndarray = np.abs(profiles.shares - profiles.shares.mean(axis=0)).sum(axis=1)
    return distance


def _opposition(profiles: Profiles, agreement: Agreement) -> np.ndarray:
    """How many standard errors the score lies under 0, as far as a shift cannot explain that."""
    alone = np.where(profiles.shares.max(axis=1) >= _ONE_GROUP, np.inf, 0)
    within = np.where(np.isnan(agreement.contrast), alone, -agreement.contrast - _OPPOSED_WITHIN)
    opposition: np.ndarray = np.minimum(-agreement.certainty, within)
    return opposition


def _nobody_judged(sites: int, finding: Finding) -> LabelCheck:
    return LabelCheck(np.ones(sites), np.zeros(sites), np.full(sites, finding), _NO_SWAPS)
