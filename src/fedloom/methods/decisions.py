"""Between two classes: what each threshold would do, from the histograms of a tally."""

from typing import NamedTuple

import numpy as np

from fedloom import limits
from fedloom.frozen import Frozen
from fedloom.methods import intervals, metrics
from fedloom.methods.intervals import Interval, Intervals
from fedloom.methods.metrics import Array, Metrics, Tally

_CURVE_POINTS, _CALIBRATION_POINTS = 40, 10


class Cut(Frozen):
    """A row is flagged as the class `positive` from this probability of it upwards."""

    positive: int = 1
    probability: float = 0.5

    def flags(self, scores: Array) -> Array:
        """`scores` are the log-odds of the second class."""
        least = np.log(self.probability) - np.log1p(-self.probability)
        flagged: Array = (scores if self.positive else -scores) >= least
        return flagged


class Confusion(NamedTuple):
    rows: float
    positives: float
    found: float
    false_alarms: float

    def figures(self) -> tuple[Metrics, Intervals]:
        negatives = self.rows - self.positives
        cleared = negatives - self.false_alarms
        shares = {
            "accuracy": (self.found + cleared, self.rows),
            "sensitivity": (self.found, self.positives),
            "specificity": (cleared, negatives),
            "precision": (self.found, self.found + self.false_alarms),
        }
        values: Metrics = {n: x / rows if rows > 1e-6 else None for n, (x, rows) in shares.items()}
        doubts = {
            n: intervals.of_share(x, shares[n][1]) for n, x in values.items() if x is not None
        }
        if min(self.positives, negatives) > 1e-6:
            correct, support = np.array([shares["sensitivity"], shares["specificity"]]).T
            values["balanced_accuracy"] = float(np.mean(correct / support))
            doubts["balanced_accuracy"] = intervals.of_recalls(correct, support)
        return values, doubts


class OperatingPoint(Frozen):
    threshold: float
    sensitivity: float
    specificity: float
    precision: float


class CalibrationPoint(Frozen):
    rows: int
    predicted: float  # the mean probability of these rows
    observed: float
    interval: Interval


class Curves(Frozen):
    """From one point to the next lie at least the floor of rows."""

    points: tuple[OperatingPoint, ...]  # from the highest threshold down
    calibration: tuple[CalibrationPoint, ...]


class Ladder:
    """All thresholds that the histograms tell apart, from the highest down."""

    def __init__(self, tally: Tally, positive: int) -> None:
        own, other = (tally.positives[::-1], tally.negatives[::-1])
        if not positive:
            own, other = tally.negatives, tally.positives
        edges = metrics.bin_probabilities()[::-1]  # they are the same for either class
        self.thresholds, self._middles = edges[1:], (edges[1:] + edges[:-1]) / 2
        self._own, self._rows = np.array(own), np.add(own, other)
        self.found, self.flagged = self._own.cumsum(), self._rows.cumsum()

    @property
    def has_both_classes(self) -> bool:
        return bool(1e-6 < self.found[-1] < self.flagged[-1] - 1e-6)

    def at(self, threshold: float) -> Confusion:
        step = np.abs(self.thresholds - threshold).argmin()
        found, flagged = self.found[step], self.flagged[step]
        return Confusion(self.flagged[-1], self.found[-1], found, flagged - found)

    def shares(self) -> dict[str, Array]:
        false_alarms = self.flagged - self.found
        return {
            "sensitivity": self.found / self.found[-1],
            "specificity": 1 - false_alarms / false_alarms[-1],
            "precision": self.found / np.maximum(self.flagged, 1e-12),
        }

    def meeting(self, aim: str, least: float) -> float:
        """The threshold that meets the aim at the least cost, or else comes closest."""
        shares = self.shares()[aim]
        steps = np.flatnonzero(shares >= min(least, shares.max()) - 1e-9)
        return float(self.thresholds[steps[0 if aim == "sensitivity" else -1]])

    def curves(self) -> Curves:
        shares, rows = self.shares(), self.flagged[-1]
        # Even steps along the ROC curve, so that a rare class has its share of the points.
        way = shares["sensitivity"] + 1 - shares["specificity"]
        points = [
            OperatingPoint(threshold=self.thresholds[n], **{k: x[n] for k, x in shares.items()})
            for n in self._steps(way / 2, _CURVE_POINTS)
        ]
        count = int(np.clip(rows // 25, 2, _CALIBRATION_POINTS))
        ends = self._steps((self.flagged / rows + shares["sensitivity"]) / 2, count)
        columns = np.stack([self.flagged, self.found, (self._rows * self._middles).cumsum()])
        calibration = [
            CalibrationPoint(
                rows=round(n),
                predicted=expected / n,
                observed=found / n,
                interval=intervals.of_share(found / n, n),
            )
            for n, found, expected in np.diff(columns[:, ends], prepend=0).T[::-1]
        ]
        return Curves(points=tuple(points), calibration=tuple(calibration))

    def _steps(self, progress: Array, count: int) -> list[int]:
        steps, before, rows = [], 0.0, self.flagged[-1]
        for step in np.searchsorted(progress, np.arange(1, count) / count).tolist():
            if min(self.flagged[step] - before, rows - self.flagged[step]) >= limits.MIN_ROWS:
                steps.append(step)
                before = self.flagged[step]
        return [*steps, int(np.flatnonzero(self._rows)[-1])]
