"""Finds sites whose labels have nothing to do with their rows, as after a shuffle.

It compares a site's groups with each other only, so neither a shift of all its rows nor its mix of
classes matters. Those give `agreement` margins so wide that such a site can pass there.
"""

import numpy as np

from fedloom.methods.weighting.agreement import TINY, consensus
from fedloom.methods.weighting.profiles import Profiles

_RIDGE = 0.2  # of the mean variance
_WITNESS_ERRORS = 2.0
_LOWEST_BAR = 0.2
_WEAK = (0.5, 0.75)  # of the bar: trust rises from 0 to 1
_APART = (1.7, 2.2)  # times what chance gives: trust rises from 0 to 1


def trust(profiles: Profiles, panel: np.ndarray, errors: float, *, ranges: bool) -> np.ndarray:
    """Under 1 where the groups differ neither as at two other sites, nor in any way of their own.

    With `ranges`, the groups are those of a number. A site that lacks an end of them may hold only
    targets close to one cut, which look alike on both sides of it.
    """
    slope, error, spread = _separation(profiles, panel)
    tested = np.isfinite(error)
    sure = slope - _WITNESS_ERRORS * error
    bar = min(np.sort(sure)[-2], 1.0)
    if bar < _LOWEST_BAR:
        return np.ones(len(panel))
    # Where a site's rows are all alike in what matters, its groups cannot lie far apart.
    likeness = np.clip(spread / max(spread[sure >= bar].mean(), 1), TINY, 1)
    best = slope + errors * error
    found = np.maximum(
        np.interp(best / likeness / bar, _WEAK, (0, 1)),
        np.interp(_apart(profiles), _APART, (0, 1)),
    )
    tested &= slope > -bar / 2  # the opposite relation is one too, and takes a majority to settle
    if ranges:
        tested &= (profiles.shares[:, 0] > 0) & (profiles.shares[:, -1] > 0)
    found = np.where(tested, found, 1)
    return found if 2 * np.count_nonzero(found < 1) < len(found) else np.ones(len(found))


def _separation(profiles: Profiles, panel: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along the panel's discriminant: how far a site's groups lie apart, as a share of the panel's;
    the error of that; and the variance of its rows, as a share of all sites'.
    """
    view = consensus(profiles, panel, leave_out=True)
    weights = view.weights
    axes = view.axes - weights[:, None] @ view.axes
    directions = axes @ _precision(profiles)
    unit = np.vecdot(weights, np.vecdot(axes, directions)) + TINY
    along: np.ndarray = np.vecdot(profiles.means - view.centre, directions)
    slope = np.vecdot(weights, along) / unit
    variance = np.vecdot(weights**2, profiles.variance_along(directions) * profiles.noise)
    own = directions @ profiles.scatter.mT
    pooled = np.vecdot(weights, np.vecdot(directions @ profiles.covariance, directions))
    spread = np.vecdot(weights, np.vecdot(own, own)) / (pooled + TINY)
    has_pair = (np.count_nonzero(weights, axis=1) > 1) & profiles.scatter.any(axis=(1, 2))
    return slope, np.where(has_pair, np.sqrt(variance) / unit, np.inf), spread


def _precision(profiles: Profiles) -> np.ndarray:
    """Of all rows, shrunk the more as there are fewer draws for each direction."""
    held, width = profiles.counts > 0, len(profiles.covariance)
    mass = (profiles.counts * profiles.voice[:, None])[held]
    total = profiles.covariance + np.cov(profiles.means[held].T, aweights=mass, ddof=0)
    ridge = _RIDGE + width / np.count_nonzero(profiles.scatter.any(axis=2))
    precision: np.ndarray = np.linalg.inv(total + np.eye(width) * ridge * np.trace(total) / width)
    return precision


def _apart(profiles: Profiles) -> np.ndarray:
    """The variance between a site's groups over that within them, in all directions."""
    counts = profiles.counts
    middle = counts[:, None] @ profiles.means / (counts.sum(axis=1)[:, None, None] + TINY)
    between = np.vecdot(counts, np.square(profiles.means - middle).sum(axis=2))
    within = np.square(profiles.scatter).sum(axis=(1, 2))
    ratio: np.ndarray = between / np.maximum((counts > 0).sum(axis=1) - 1, 1) / (within + TINY)
    return ratio
