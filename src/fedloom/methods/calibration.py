"""Undoes what clipping does to a model's scale, from one sum to which a row adds at most 1.

Clipping takes most from the rows that are most wrong. That leaves probabilities too sure of
themselves, and a number's prediction nearer to the median than to the mean.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.methods import metrics

Array = NDArray[Any]

_ODDS = np.arange(-7.75, 8, 0.5)  # the middles of the bins of log-odds
_REACH = 6.0  # of a regression's error, in usual ones
_SCALES, _SHIFTS = np.linspace(0.3, 1.5, 61), np.linspace(-1, 1, 41)
_USUAL_SCALE, _SCALE_DOUBT, _SHIFT_DOUBT = 0.8, 0.15, 0.2  # what is believed without evidence


def length(classes: int) -> int:
    return 2 * len(_ODDS) if classes else 1


def terms(scores: Array, targets: Array, classes: int, error: float) -> Array:
    """Of several classes, only the likeliest counts. `error` is a usual one, in regression."""
    if not classes:
        errors = np.nan_to_num((targets - scores) / (_REACH * error))
        return np.array([errors.clip(-1, 1).sum()])
    odds, happened = scores[:, 0], targets[:, 0]
    if classes > 2:
        top = metrics.log_probabilities(scores).max(axis=1).clip(max=-1e-9)
        odds = top - np.log(-np.expm1(top))
        happened = scores.argmax(axis=1) == targets.argmax(axis=1)
    bins = np.searchsorted(_ODDS[1:] - 0.25, odds) + len(_ODDS) * (happened > 0)
    return np.bincount(bins, minlength=length(classes)).astype(np.float64)


def correction(
    mean: Array, noise: float, rows: float, classes: int, error: float
) -> tuple[float, float]:
    """A factor and a shift for the scores. `mean` and `noise` are over `rows`."""
    if not classes:
        doubt = _REACH * noise / _SHIFT_DOUBT
        return 1.0, float(_REACH * error * mean[0] / (1 + doubt**2))
    no, yes = mean.reshape(2, -1)
    scales, shifts = np.meshgrid(_SCALES, _SHIFTS if classes == 2 else [0.0])
    chances = 1 / (1 + np.exp(-scales[..., None] * _ODDS - shifts[..., None]))
    variances = noise**2 * (chances**2 + (1 - chances) ** 2)
    variances += (no + yes).clip(min=0) * chances * (1 - chances) / rows
    misfit = np.sum((yes * (1 - chances) - no * chances) ** 2 / variances, axis=-1)
    misfit += ((scales - _USUAL_SCALE) / _SCALE_DOUBT) ** 2 + (shifts / _SHIFT_DOUBT) ** 2
    return float(scales.flat[misfit.argmin()]), float(shifts.flat[misfit.argmin()])
