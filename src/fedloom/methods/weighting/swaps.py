"""Finds two classes whose labels a site has exchanged."""

import numpy as np

from fedloom.methods.weighting.agreement import TINY, consensus
from fedloom.methods.weighting.profiles import Profiles


def find(profiles: Profiles, panel: np.ndarray, errors: float) -> np.ndarray:
    """Rows of site, class, class: each class looks most like the other, by `errors` errors."""
    view = consensus(profiles, panel, leave_out=False)
    axes, known = view.axes[0], view.known[0]  # the same for every site
    usable = known & (profiles.counts > 0)
    along = (profiles.means - view.centre) @ axes.T
    nearest = np.where(known, along - np.vecdot(axes, axes) / 2, -np.inf).argmax(axis=2)
    sites, first = np.nonzero(usable & (nearest > np.arange(len(axes))))
    found = []
    for site, one, other in zip(sites, first, nearest[sites, first], strict=True):
        if not usable[site, other] or nearest[site, other] != one:
            continue
        axis = axes[one] - axes[other]
        gap = (profiles.means[:, one] - profiles.means[:, other]) @ axis
        gap *= usable[:, one] & usable[:, other]
        noise = profiles.noise[site, one] + profiles.noise[site, other]
        error = np.sqrt(profiles.variance_along(axis[None])[site, 0] * noise) + TINY
        outvoted = np.count_nonzero(gap > 0) > np.count_nonzero(gap < 0)
        if outvoted and gap[site] < -errors * error:
            found.append((site, profiles.groups[one], profiles.groups[other]))
    return np.array(found, np.int64).reshape(-1, 3)
