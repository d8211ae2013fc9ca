"""Finds the sites to judge by: the largest set whose labels agree with each other."""

import numpy as np

from fedloom.methods.weighting.agreement import TINY, Agreement, measure
from fedloom.methods.weighting.profiles import Profiles

_PASSES = 6
_SEATED = (0.6, 0.9)  # of the bar: no say under the first, a full say over the second
_LOWEST_BAR, _HIGHEST_BAR = 0.25, 1.25


def choose(profiles: Profiles) -> np.ndarray:
    """Each site's say, from 0 to 1."""
    everyone = np.ones(len(profiles.counts))
    if len(everyone) < 3:
        return everyone
    first = _settle(profiles, everyone)
    if first.min() == 1:
        return first
    # Under strong label skew, wrong sites outnumber the others on some classes, and a search that
    # starts from everyone can end between the two camps.
    camp = _camp(profiles)
    found = [first, _settle(profiles, everyone * camp), _settle(profiles, everyone * ~camp)]
    return max(found, key=lambda say: say @ np.clip(measure(profiles, say).certainty / 3, 0, 1))


def standing(agreement: Agreement, panel: np.ndarray, errors: float) -> np.ndarray:
    """The best case for each site's score, as a share of the bar that two sites surely reach.

    Both are taken `errors` standard errors, and the site's strangeness, from the score. Where no
    two sites surely reach anything, nobody falls short.
    """
    margin = errors * agreement.error + agreement.strangeness
    bar = min(np.sort((agreement.score - margin) * (panel > 0))[-2:].min(), _HIGHEST_BAR)
    if bar < _LOWEST_BAR:
        return np.ones(len(panel))
    share: np.ndarray = np.where(agreement.judged, (agreement.score + margin) / bar, 1)
    return share


def _settle(profiles: Profiles, panel: np.ndarray) -> np.ndarray:
    for step in range(_PASSES):
        # At first a site votes for itself: of three, one sound and one inverted would cancel.
        agreement = measure(profiles, panel, leave_out=step > 0)
        say = np.minimum(
            np.interp(standing(agreement, panel, errors=1), _SEATED, (0, 1)),
            np.interp(agreement.certainty, (-1, 1), (0, 1)),
        )
        before, panel = panel, np.where(agreement.judged, say, panel)
        if step and np.abs(panel - before).max() < 0.05:
            break
    return panel


def _camp(profiles: Profiles) -> np.ndarray:
    """One side of the main split in how sites stray from the mean of each group."""
    votes = (profiles.counts**0.25 * profiles.voice[:, None])[..., None]
    mean = (votes * profiles.means).sum(axis=0) / (votes.sum(axis=0) + TINY)
    strays = (votes * (profiles.means - mean)).reshape(len(votes), -1)
    strays /= np.linalg.norm(strays, axis=1, keepdims=True) + TINY
    alike = strays @ strays.T
    np.fill_diagonal(alike, 0)
    camp: np.ndarray = np.linalg.eigh(alike).eigenvectors[:, -1] > 0
    return camp
