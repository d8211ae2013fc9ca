"""Do a site's updates follow from its data? Catches reversed, random and empty ones.

A sound update points down the site's own loss or, as under drift correction, the way that the
others go. Near an optimum it does neither, so a round counts only as far as most sites' do.
An overlong update claims that there was much to gain, and is held to that.
"""

import numpy as np

from fedloom.methods.weighting.agreement import TINY
from fedloom.methods.weighting.rating import Round

_CLEAR = 16  # a cosine this many times that of a random direction, or 0.7, is beyond doubt
_STAKE = (0.1, 0.3)  # the loss that a site had to gain, for the round to count not at all or fully
_PRIOR = 0.1  # rounds' worth of good record that every site starts with
_FOLLOWING = (0.3, 0.55)  # trust rises from 0 to 1
_OVERLONG = (3.0, 4.0)  # times the usual length: left whole up to the first, usual from the second


def check(round: Round, overlong: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Trust, and the record to keep: each site's fading sums of marks and of rounds."""
    record = round.memory.get("record", np.full((2, len(round.sizes)), _PRIOR))
    if round.present.sum() >= 3:
        are_few = 2 * overlong.sum() < round.present.sum()
        marks, weights = _marks(round, overlong & are_few)
        record = record * 0.5**weights + np.stack([marks * weights, weights])
    return np.interp(record[0] / record[1], _FOLLOWING, (0, 1)), record


def scales(round: Round) -> np.ndarray:
    """The factors that cut an overlong update back to the usual length."""
    moved = round.norms > 0
    if moved.sum() < 3:
        return np.ones(len(moved))
    slope = np.linalg.norm(round.evidence["gradients"].sum(axis=1, dtype=np.float64), axis=1) / 2
    typical = np.median(slope[moved]) + TINY
    steepness = np.clip(slope / typical, 1, 16)
    if round.step_rate:
        # At the optimum, a small or unusual site's gradient is rightly many times the others'.
        lengths, usual = round.norms / steepness, round.step_rate * typical
    else:
        # A larger site takes more steps, and one with rows unlike the others' has more to learn.
        size = round.sizes / np.median(round.sizes[moved])
        lengths = round.norms / np.sqrt(np.maximum(size, 1) * np.maximum(size / 4, 1) * steepness)
        usual = np.median(lengths[moved & (lengths <= 2 * np.median(lengths[moved]))])
    excess = np.maximum(lengths / usual, _OVERLONG[0])
    factors: np.ndarray = np.interp(excess, _OVERLONG, (_OVERLONG[0], 1)) / excess
    return factors


def _marks(round: Round, overlong: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From -1 (uphill) over 0 (aimless) to 1, and how far this round counts for each site."""
    first, second = round.evidence["gradients"].astype(np.float64).swapaxes(0, 1)
    directions = _unit(round.updates)
    downhill = -np.vecdot(directions, _unit(first + second))
    together = np.vecdot(directions, _unit(directions.sum(axis=0) - directions))
    usual_downhill, usual_together = np.median(
        np.stack([downhill, together])[:, round.present & ~overlong], axis=1
    )

    clear = min(_CLEAR / directions.shape[1] ** 0.5, 0.7)
    marks = downhill / (min(clear, max(usual_downhill, clear / 2)) / 2)
    if usual_together > usual_downhill / 2:
        marks = np.maximum(marks, together / (min(clear, max(usual_together, clear / 2)) / 2))
    # What two samples of rows share is the slope of the site's loss; the rest is their noise.
    shared: np.ndarray = np.vecdot(first, second)
    slopes = np.sqrt(shared.clip(0))
    stakes = np.interp(slopes * np.median(round.norms[round.present]), _STAKE, (0, 1))
    clarity = np.interp(max(usual_downhill, usual_together), (clear / 2, clear), (0, 1))
    return np.clip(marks, -1, 1), clarity * np.maximum(stakes, overlong)


def _unit(vectors: np.ndarray) -> np.ndarray:
    unit: np.ndarray = vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + TINY)
    return unit
