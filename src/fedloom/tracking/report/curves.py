"""Line charts over the rounds, laid out for the page to draw as SVG."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from fedloom.exchange.history import History
from fedloom.methods.metrics import Metrics
from fedloom.summary import Summary
from fedloom.tracking.report import words

MAX_LINES = 8  # more sites than colours are shown as a grid
_MAX_DOTS = 30  # on a line
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 428, 20, 204  # of the plot, in a picture of 440 x 244

Series = Mapping[int, float]  # by round


@dataclass(frozen=True)
class Line:
    label: str
    last: str  # its latest value, for the legend
    path: str  # with a gap where a round has no value
    dots: list[tuple[float, float, str]]


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    x_ticks: list[tuple[float, int]]
    y_ticks: list[tuple[float, str]]
    best: float | None  # where the published round lies
    of_sites: bool


@dataclass(frozen=True)
class _Scale:
    """From values between `low` and `high` to places between `start` and `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + share * (self.end - self.start), 1)

    def moved(self, by: float) -> "_Scale":
        return _Scale(self.low, self.high, self.start + by, self.end + by)


def learning(history: History, summary: Summary) -> list[Chart]:
    records = [entry.record for entry in history.entries]
    models = [history.index.model, *(record.model for record in records)]
    scores: dict[str, list[Metrics]] = {
        "held out": [*(record.validation for record in records), history.last_validation],
        "test set": [model.test if model else {} for model in models],
    }
    # An untrained model would flatten the rest.
    first = 0 if history.index.start_from and history.index.model else 1
    charts = []
    for metric in ("loss", words.shown_metrics(summary)[0]):
        series = {
            label: {
                r: v
                for r, s in enumerate(rounds)
                if r >= first and (v := s.get(metric)) is not None
            }
            for label, rounds in scores.items()
        }
        if any(series.values()):
            percent = metric == "accuracy"
            charts.append(_chart(words.title(metric), series, percent, best=summary.best_round))
    return charts


def shares(history: History, summary: Summary) -> list[Chart]:
    if len(summary.sites) > MAX_LINES:
        return []
    return [
        _chart(kind.capitalize(), series, kind == "weight", of_sites=True)
        for kind, series in share_series(history).items()
    ]


def share_series(history: History) -> dict[str, dict[str, Series]]:
    """Weight and, if it ever fell, trust: by site, for the rounds that the site took part in."""
    records = [entry.record for entry in history.entries]
    doubted = any(share.trust < 1 for record in records for share in record.shares.values())
    return {
        kind: {
            site: {r.round: getattr(r.shares[site], kind) for r in records if site in r.shares}
            for site in history.sites
        }
        for kind in (("weight", "trust") if doubted else ("weight",))
    }


def _chart(
    title: str,
    series: Mapping[str, Series],
    percent: bool,
    *,
    of_sites: bool = False,
    best: int | None = None,
) -> Chart:
    rounds = [r for points in series.values() for r in points]
    values = [value for points in series.values() for value in points.values()]
    levels = _levels(0.0 if of_sites else min(values), max(values))
    first, last = min(rounds), max(rounds)
    x = _Scale(first, last, _LEFT + 14, _RIGHT - 14)
    y = _Scale(levels[0], levels[-1], _BOTTOM, _TOP)
    # Sites often share a value, so their lines are moved until their dots stand side by side.
    gap = min(4, (x(first + 1) - x(first) or 50) / (len(series) + 1)) if of_sites else 0
    written = "{:.1%}".format if percent else "{:.2f}".format if of_sites else words.number
    lines = [
        _line(label, points, x.moved((place - (len(series) - 1) / 2) * gap), y, written)
        for place, (label, points) in enumerate(series.items())
        if points
    ]
    stride = max(1, round(_step((last - first) / 8 or 1)))
    return Chart(
        title,
        lines,
        [(x(r), r) for r in range(first, last + 1) if r % stride == 0],
        [(y(level), _tick(level, levels[1] - levels[0], percent)) for level in levels],
        x(best) if best is not None and first <= best <= last else None,
        of_sites,
    )


def _line(
    label: str, points: Series, x: _Scale, y: _Scale, written: Callable[[float], str]
) -> Line:
    path = "".join(f"{'L' if r - 1 in points else 'M'}{x(r)} {y(v)}" for r, v in points.items())
    dots = [
        (x(r), y(value), f"{label}, round {r}: {written(value)}")
        for r, value in points.items()
        if x.high - x.low <= _MAX_DOTS or not (r - 1 in points or r + 1 in points)
    ]
    return Line(label, written(points[max(points)]), path, dots)


def _tick(level: float, step: float, percent: bool) -> str:
    decimals = max(0, -math.floor(math.log10(step * (100 if percent else 1)) + 1e-6))
    if percent:
        return f"{level:.{decimals}%}"
    return f"{level:,.{decimals}f}" if abs(level) < 1e6 and decimals < 6 else f"{level:.4g}"


def _levels(low: float, high: float) -> list[float]:
    """Round values that enclose the range."""
    step = _step(max(high - low, abs(high) / 100) / 5 or 1)
    top = math.ceil(high / step - 1e-9)
    return [n * step for n in range(min(math.floor(low / step + 1e-9), top - 1), top + 1)]


def _step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))
