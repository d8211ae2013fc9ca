"""Curves by pygal, and heatmaps as tables.

Matplotlib would add 0.3 s of import and 0.04 s a figure to every training.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pygal
from markupsafe import Markup

from fedloom.methods.metrics import Array

MAX_SIDE = 60  # cells; past it, rounds are joined and sites left out
_MAX_WITH_TEXT = 6  # columns
_BLUE, _ORANGE = "42 118 180", "224 110 30"
_QUARTERS = [0, 0.25, 0.5, 0.75, 1]
Cell = tuple[str, str]  # a CSS style, and a text


@dataclass(frozen=True)
class Figure:
    title: str
    legend: Sequence[Cell]
    drawing: Markup | None = None
    # Or else a heatmap.
    headings: Sequence[str] = ()
    rows: Sequence[tuple[str, Sequence[Cell]]] = ()


def plane(
    title: str,
    across: str,
    up: str,
    line: Sequence[Any],
    reference: Sequence[Any],
    marks: Sequence[Any],
    reach: float = 1.0,
) -> Figure:
    ticks = [round(reach * quarter, 3) for quarter in _QUARTERS]
    chart = pygal.XY(
        x_title=across,
        y_title=up,
        x_labels=ticks,
        y_labels=ticks,
        width=300,
        height=280,
        range=(0, reach),
        xrange=(0, reach),
        **_STYLE,
    )
    chart.add("", line, show_dots=False)
    chart.add("", marks, stroke=False, dots_size=4 if len(marks) == 1 else 3)
    chart.add("", reference, show_dots=False)
    return Figure(title, (), _drawn(chart, title, "plane"))


def by_round(
    title: str,
    lines: Mapping[str, Sequence[float | None]],
    first: int,
    published: int | None = None,
) -> Figure:
    rounds = range(first, first + max(map(len, lines.values())))
    of_sites, percent = published is None, title in ("Weight", "Accuracy")
    written = (lambda share: f"{100 * share:.4g}%") if percent else "{:,.6g}".format
    chart = pygal.Line(
        width=440,
        height=244,
        x_title="round" if of_sites else f"round (published: {published})",
        x_labels=[str(n) if n % math.ceil(len(rounds) / 10) == 0 else "" for n in rounds],
        max_scale=7,
        include_x_axis=of_sites,
        value_formatter=written,
        allow_interruptions=True,
        **_STYLE,
    )
    legend = []
    for place, (name, values) in enumerate(lines.items()):
        # Dots take most of the drawing time. A site's line needs them only where it is broken.
        is_whole = of_sites and None not in values and len(values) > 1
        # pygal never ends its search for ticks between values that differ only by rounding.
        values = [x and float(f"{x:.7g}") for x in values]
        chart.add("", values, show_dots=len(rounds) <= MAX_SIDE and not is_whole)
        # Sites' lines often cover each other, so the legend has their last values.
        last = "absent" if values[-1] is None else written(round(values[-1], 3))
        legend.append((f"background: var(--c{place})", f"{name}: {last}" if of_sites else name))
    return Figure(title, legend, _drawn(chart, f"{title} by round", "rounds"))


# Names stay out of a drawing: the page writes the legend.
_STYLE = {"margin": 8, "truncate_label": -1, "show_legend": False, "css": [], "js": []}


def _drawn(chart: Any, label: str, kind: str) -> Markup:
    svg = ElementTree.fromstring(chart.render())
    for part in svg.findall("{*}defs") + svg.findall("{*}title"):  # its script, style and name
        svg.remove(part)
    for element in svg.iter():  # HTML needs no namespace
        element.tag = element.tag.rpartition("}")[2]
    svg.attrib |= {"role": "img", "aria-label": label, "class": kind}
    return Markup(ElementTree.tostring(svg, "unicode"))


def heatmap(
    title: str,
    names: Sequence[str],
    columns: Array,
    table: Array,
    written: Callable[[float], str],
    blank: str,
    slight: float = 0.0,
) -> Figure:
    """A value nearer to 0 than `slight` gets no colour."""
    if len(table) > MAX_SIDE:
        title, table = f"{title}, for {MAX_SIDE} of {len(table)} sites", table[:MAX_SIDE]
    largest = max(2 * slight, np.abs(np.nan_to_num(table)).max()) or 1.0
    dense = len(columns) > _MAX_WITH_TEXT

    def cell(value: float, with_text: bool = not dense) -> Cell:
        if math.isnan(value):
            return "background: var(--hatched)", ""
        if abs(value) < slight:
            return "background: #f1f3f5", "≈ 0" * with_text
        depth = round(abs(value) / largest * 7) / 10 + 0.04
        return f"background: rgb({_ORANGE if value < 0 else _BLUE} / {depth:.2f})", written(
            value
        ) * with_text

    ends = [
        end * largest
        for end in (-1, 0, 0.5, 1)
        if end >= 0 or ((table <= -slight).any() and slight)
    ]
    legend = [cell(end, True) for end in ends] if dense else []
    legend += [(cell(math.nan)[0], blank)] * bool(np.isnan(table).any())
    stride = math.ceil(len(columns) / 8)
    headings = [str(n) if place % stride == 0 else "" for place, n in enumerate(columns)]
    rows = [(name, list(map(cell, row))) for name, row in zip(names, table.tolist(), strict=False)]
    return Figure(title, legend, headings=headings, rows=rows)
