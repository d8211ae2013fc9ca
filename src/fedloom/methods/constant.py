"""A model against the best constant answer, from the tally of its rows alone.

The constant is fitted to those very rows, which favours it a little.
"""

import math

import numpy as np

from fedloom.frozen import Frozen
from fedloom.methods import metrics
from fedloom.methods.metrics import Tally
from fedloom.methods.paired import Contest, Paired

_RARE = 0.1  # of the rows; under it, a high accuracy says nothing


class RareClass(Frozen):
    label: str
    rows: int
    found: int
    false_alarms: int
    # The probability from which rows must be flagged to find half, and the false alarms then.
    to_find_half: tuple[float, int] | None = None


def answer(tally: Tally) -> float:
    """The index of the commonest class, or the mean of the standardised label."""
    if tally.support:
        return float(np.argmax(tally.support))
    return tally.sums["_target"] / tally.weight


def contest(held_out: Tally | None, test: Tally | None) -> Contest:
    """By the loss or, for a model that is sound but too sure of itself, by its mistakes."""
    contests = [
        Contest(held_out=held_out and lead(held_out), test=test and lead(test))
        for lead in (_by_loss, _by_mistakes, _by_ranking)
    ]
    return next((contest for contest in contests if contest.won), contests[0])


def rare_class(tally: Tally, classes: tuple[str, ...]) -> RareClass | None:
    if len(tally.support) != 2:
        return None
    rare = int(np.argmin(tally.support))
    if not 0.5 < tally.support[rare] < _RARE * tally.weight:
        return None
    edges = metrics.bin_probabilities()
    # From the bin that is surest of the rare class, downwards.
    own, other, least = (
        (tally.positives[::-1], tally.negatives[::-1], edges[-2::-1])
        if rare
        else (tally.negatives, tally.positives, 1 - edges[1:])
    )
    last = int(np.searchsorted(np.cumsum(own), tally.support[rare] / 2))
    return RareClass(
        label=classes[rare],
        rows=round(tally.support[rare]),
        found=round(tally.correct[rare]),
        false_alarms=round(tally.support[1 - rare] - tally.correct[1 - rare]),
        to_find_half=(least[last], round(sum(other[: last + 1]))),
    )


def _by_loss(tally: Tally) -> Paired | None:
    if "_explained_squared" in tally.sums:
        return _over_mean(tally)
    if not tally.log_losses:
        return None
    support, losses = np.array(tally.support), np.array(tally.log_losses)
    constant = -np.log(np.where(support > 0, support / tally.weight, 1))
    squares = support @ constant**2 - 2 * constant @ losses + tally.sums["_loss_squared"]
    total = support @ constant - losses.sum()
    return Paired(weight=tally.weight, total=total, squares=max(squares, 0))


def _over_mean(tally: Tally) -> Paired:
    """With `explained` as the tally has it, twice the difference is explained + m (m - 2 y)."""
    sums, rows, m = tally.sums, tally.weight, answer(tally)
    explained = sums["_target_squared"] - sums["_squared"]
    squares = (
        sums["_explained_squared"]
        + 2 * m * (m * explained - 2 * sums["_explained_by_target"])
        + m**2 * (4 * sums["_target_squared"] - 3 * m**2 * rows)
    )
    return Paired(weight=rows, total=(explained - m**2 * rows) / 2, squares=max(squares, 0) / 4)


def _by_mistakes(tally: Tally) -> Paired | None:
    if not tally.support:
        return None
    usual = int(answer(tally))
    gained = sum(tally.correct) - tally.correct[usual]
    lost = tally.support[usual] - tally.correct[usual]
    return Paired(weight=tally.weight, total=gained - lost, squares=max(gained + lost, 0))


def _by_ranking(tally: Tally) -> Paired | None:
    """Only under a loss of the user's own, which may skew probabilities on purpose.

    It is the AUC's lead over one half, with the spread that chance gives it (Mann and Whitney).
    """
    if not tally.support or math.isclose(tally.sums["loss"], tally.sums["log_loss"], rel_tol=1e-3):
        return None
    if (auc := metrics.auc(tally)) is None:
        return None
    rows, counts = tally.weight, [n for n in tally.support if 0 < n < tally.weight]
    variance = np.mean([rows * (rows + 1) / (12 * n * (rows - n)) for n in counts])
    gain = auc - 0.5
    return Paired(weight=rows, total=rows * gain, squares=rows * (variance + gain**2))
