"""Columns from which a model would learn what it cannot know later: counters, and the label."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.data.labels import Labels
from fedloom.data.rows import Floats, Indices, Mask

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|uid|key|nr|rowid|rownames?)$|^(index|row|no\.?|#)$|^id[\W_]"
    r"|^(row|record|serial|sample|case|customer|patient|account)[\W_]?(id|number|num|no\.?)$)"
    r"|[a-z](Id|ID)$"
)
_TIME_NAME = re.compile(r"(?i)^t$|year|month|week|day|hour|minute|second|time|date|period|step")
_SAMPLE = 2000


def numbers_rows(name: str, values: Floats) -> bool:
    """Whole numbers that repeat far less than measurements in their range would, or named so."""
    values = values[~np.isnan(values)]
    if not (values == np.floor(values)).all() or len(values) <= limits.MIN_ROWS:
        return False
    distinct = np.unique(values)
    repeats = len(values) - len(distinct)
    if ID_NAME.search(name):
        return repeats < 0.1 * len(values)
    if _TIME_NAME.search(name) or repeats > 0.02 * len(values):
        return False
    # By the inner half, so that a second series of numbers elsewhere does not hide the first.
    inner = distinct[len(distinct) // 4 : len(distinct) * 3 // 4 + 1]
    step = np.gcd.reduce(np.diff(inner).clip(max=2**53).astype(np.int64))
    by_chance = len(values) ** 2 * step / (4 * (inner[-1] - inner[0]))
    return bool(by_chance > 15 + 10 * repeats)


@dataclass(frozen=True)
class LabelProbe:
    """A column gives the label away if rows that are neighbours in it all but agree on theirs."""

    rows: Indices  # shuffled, so that the file's order does not decide among equal cells
    labels: Floats  # classes or ranks
    is_class: bool
    by_chance: float  # the mean difference of any two

    @classmethod
    def of(cls, labels: Labels, training: Mask) -> Self:
        rows = np.random.default_rng(0).permutation(
            np.flatnonzero(training & ~np.isnan(labels.values))
        )
        if labels.names is None:
            values = labels.values[rows[:_SAMPLE]]
            ranks = np.searchsorted(np.sort(values), values).astype(np.float64)
            return cls(rows[:_SAMPLE], ranks, False, 2 * ranks.var() if len(ranks) else 0)
        # As many of each class, so that a rare one counts as much as any.
        values = labels.values[rows]
        order = np.argsort(values, kind="stable")
        place = np.arange(len(order)) - np.searchsorted(values[order], values[order])
        rows = rows[np.sort(order[place < max(_SAMPLE // max(len(labels.names), 1), 20)])]
        shares = np.unique(labels.values[rows], return_counts=True)[1] / max(len(rows), 1)
        return cls(rows, labels.values[rows], True, 1 - np.square(shares).sum())

    def is_told_by(self, cells: NDArray[Any], *, ordered: bool) -> bool | None:
        """`cells` are those of `rows`. None where the labels vary too little to tell."""
        order = np.argsort(cells, kind="stable")
        labels, cells = self.labels[order], cells[order]
        steps: NDArray[Any] = np.diff(labels)
        if not ordered:
            gaps: NDArray[Any] = np.diff(cells)
            steps = steps[gaps == 0]
        if len(steps) * min(self.by_chance, 1) < 2 * limits.MIN_ROWS:
            return None
        if not self.is_class:
            return bool(np.square(steps).mean() < 0.005 * self.by_chance)
        borders = ordered * (len(np.unique(self.labels)) - 1)  # which even a copy must cross
        return bool(np.count_nonzero(steps) - borders + 1.5 < 0.08 * self.by_chance * len(steps))
