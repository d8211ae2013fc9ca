"""Heatmaps, laid out for the page to draw as tables."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fedloom.exchange.history import History
from fedloom.summary import Summary
from fedloom.tracking.report import curves, words

_MAX_SIDE = 60  # cells; past it, rounds are joined and sites left out
_MAX_WITH_TEXT = 10  # columns
_SHADES = 6


class Cell(NamedTuple):
    shade: str  # a CSS class
    text: str


@dataclass(frozen=True)
class Grid:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]
    scale: list[Cell]
    by_round: bool = False

    @property
    def has_text(self) -> bool:
        return len(self.columns) <= _MAX_WITH_TEXT


def by_concern(summary: Summary) -> list[str]:
    """The sites that need a look come first."""
    order = list(words.STANDINGS)
    return sorted(summary.sites, key=lambda name: order.index(summary.sites[name].standing))


def shares(history: History, summary: Summary) -> list[Grid]:
    if len(summary.sites) <= curves.MAX_LINES:
        return []
    width = math.ceil(summary.rounds / _MAX_SIDE)
    starts, sites = range(1, summary.rounds + 1, width), by_concern(summary)[:_MAX_SIDE]

    def mean(series: curves.Series, start: int) -> float | None:
        values = [series[r] for r in range(start, start + width) if r in series]
        return sum(values) / len(values) if values else None

    return [
        _grid(
            kind.capitalize(),
            sites,
            [str(start) for start in starts],
            [[mean(series[site], start) for start in starts] for site in sites],
            "{:.1%}".format if kind == "weight" else "{:.2f}".format,
            by_round=True,
        )
        for kind, series in curves.share_series(history).items()
    ]


def influence(history: History, summary: Summary) -> Grid | None:
    matrix = history.mean_influence()
    largest = max((abs(value) for row in matrix for value in row), default=0.0) or 1.0
    decimals = max(0, 2 - math.floor(math.log10(largest)))  # the same in every cell
    written = f"{{:+.{decimals}f}}" if decimals <= 6 and largest < 1e6 else "{:+.1e}"
    # Sound sites pull slightly apart near the optimum, which should not look alarming.
    notable = 0.05 * (summary.metrics.get("validation", {}).get("loss") or 0.0)
    return _between_sites("Influence", history, summary, matrix, written.format, notable)


def overlap(history: History, summary: Summary) -> Grid | None:
    shared = summary.overlap.shared if summary.overlap else ()
    return _between_sites("IDs in common", history, summary, shared, "{:,.0f}".format)


def _between_sites(
    title: str,
    history: History,
    summary: Summary,
    matrix: Sequence[Sequence[float]],
    written: Callable[[float], str],
    notable: float = 0.0,
) -> Grid | None:
    if len(matrix) < 2:
        return None
    sites = by_concern(summary)[:_MAX_SIDE]
    places = [history.sites.index(site) for site in sites]
    values = [[None if k == m else matrix[k][m] for m in places] for k in places]
    return _grid(title, sites, sites, values, written, notable=notable)


def _grid(
    title: str,
    rows: list[str],
    columns: list[str],
    values: list[list[float | None]],
    written: Callable[[float], str],
    *,
    notable: float = 0.0,
    by_round: bool = False,
) -> Grid:
    """No value under `notable` gets the darkest shade."""
    known = [value for row in values for value in row if value is not None]
    largest = max([notable, *map(abs, known)]) or 1.0

    def cell(value: float | None) -> Cell:
        if value is None:
            return Cell("none", "")
        depth = round(abs(value) / largest * _SHADES)
        return Cell(f"{'down' if value < 0 else 'up'}{depth}", written(value) if value else "0")

    ends = (-1, -0.5, 0, 0.5, 1) if min(known, default=0) < 0 else (0, 0.5, 1)
    cells = [(name, [cell(value) for value in row]) for name, row in zip(rows, values, strict=True)]
    return Grid(title, columns, cells, [cell(end * largest) for end in ends], by_round)
