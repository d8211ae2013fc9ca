"""Noise on the histograms of trees.

Even in the sum over all sites, many cells hold one row. Its exact gradient would be a fingerprint
by which the coordinator could link those cells, and so rebuild the row column by column.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from fedloom.privacy.masks import stream

Array = NDArray[np.float64]

_OF_CLASSES = 0.5  # a row's gradient lies within ±1, and its hessian under a quarter


def blur(cells: Array, gradients: Array, classes: int, sites: int) -> None:
    """Adds a site's share to the sums of gradients and hessians, in place.

    It is drawn from a hash of the site's rows, so that every runner gives the same model.
    """
    spread = _OF_CLASSES if classes else float(np.sqrt(np.mean(gradients**2)))
    key = hashlib.sha256(gradients.tobytes() + cells[2].tobytes()).digest()
    # Only with two classes does a cell have its rows' hessians, and not their number.
    spreads = np.array([spread, spread / 4][: 1 + (classes == 2)])
    words = stream(key).update(bytes(4 * len(spreads) * cells.shape[1]))
    uniform = np.frombuffer(words, "<i4").reshape(len(spreads), -1)
    cells[: len(spreads)] += uniform * (spreads * (3 / sites) ** 0.5 / 2**31)[:, None]
