"""The report's figures. pygal draws the curves, and heatmaps are tables.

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

from fedloom.exchange.history import History
from fedloom.methods.metrics import Array
from fedloom.methods.weighting.verdicts import DEFAULT_PAIR_THRESHOLD
from fedloom.summary import Summary
from fedloom.tracking.report import numbers, quality, words

_MAX_LINES = 8  # more sites than colours are shown as a heatmap
_MAX_SIDE = 60  # cells; past it, rounds are joined and sites left out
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


def learning(history: History, summary: Summary) -> list[Figure]:
    records = [entry.record for entry in history.entries]
    scores = {
        "held out": [*(record.validation for record in records), history.last_validation],
        "test set": [history.test(round) for round in range(len(records) + 1)],
    }
    # An untrained model would flatten the rest.
    first = 0 if history.index.start_from and history.index.model else 1
    figures = []
    for metric in dict.fromkeys(("loss", words.shown_metrics(summary)[0])):
        lines = {name: [s.get(metric) for s in rounds[first:]] for name, rounds in scores.items()}
        if lines := {name: x for name, x in lines.items() if set(x) - {None}}:
            figures.append(_by_round(numbers.title(metric), lines, first, summary.best_round))
    return figures


def shares(history: History, summary: Summary) -> list[Figure]:
    """Weight and, if it ever fell, trust. All sites are on one scale."""
    rounds, sites = [entry.record.shares for entry in history.entries], words.by_concern(summary)
    doubted = any(share.trust < 1 for shares in rounds for share in shares.values())
    figures = []
    for kind in ("weight", "trust") if doubted else ("weight",):
        lines = {s: [getattr(x[s], kind) if s in x else None for x in rounds] for s in sites}
        if len(sites) <= _MAX_LINES:
            figures.append(_by_round(kind.capitalize(), lines, 1))
            continue
        starts = np.arange(0, len(rounds), math.ceil(len(rounds) / _MAX_SIDE))
        table = np.array(list(lines.values()), float)
        sums, counts = (np.add.reduceat(x, starts, 1) for x in (np.nan_to_num(table), table >= 0))
        means = sums / np.where(counts > 0, counts, np.nan)
        written = "{:.1%}" if kind == "weight" else "{:.2f}"
        title = f"{kind.capitalize()} by round"
        figures.append(_heatmap(title, sites, starts + 1, means, written.format, "absent"))
    return figures


def influence(history: History, summary: Summary) -> Figure | None:
    """Leaving out a site with no weight changes nothing, so its row would say nothing."""
    if len(matrix := history.mean_influence()) < 2:
        return None
    table = np.array(matrix)
    unused = [
        summary.sites[site].standing == "suspect" or not summary.sites[site].weight
        for site in history.sites
    ]
    table[unused], table[:, unused] = np.nan, np.nan
    # Sound sites pull slightly apart near the optimum, which should not look like harm.
    slight = DEFAULT_PAIR_THRESHOLD / (len(table) - 1)
    return _between_sites("Influence", summary, table, "{:+.2g}".format, "left out", slight)


def overlap(summary: Summary) -> Figure | None:
    if summary.overlap is None or len(summary.overlap.shared) < 2:
        return None
    table = np.array(summary.overlap.shared, float)
    return _between_sites("IDs in common", summary, table, "{:,.0f}".format, "not known")


def decisions(summary: Summary) -> list[Figure]:
    key = quality.main_rows(summary)
    if (appraisal := summary.appraisals.get(key)) is None or appraisal.curves is None:
        return []
    points, scores = appraisal.curves.points, summary.metrics[key]
    found, cleared, right = (
        scores.get(n) or 0 for n in ("sensitivity", "specificity", "precision")
    )
    usual, even = points[-1].precision, [(0, 0), (1, 1)]
    roc = [(0, 0), *((1 - p.specificity, p.sensitivity) for p in points)]
    recall = [(p.sensitivity, p.precision) for p in points]
    calibration = [(p.predicted, p.observed) for p in appraisal.curves.calibration]
    # With a rare class, all would lie in a corner.
    reach = min(1.0, math.ceil(max(map(max, calibration)) * 5 + 1e-9) / 5)
    return [
        _plane(
            "ROC", "1 \N{MINUS SIGN} specificity", "sensitivity", roc, even, [(1 - cleared, found)]
        ),
        _plane(
            "Precision and recall",
            "sensitivity (recall)",
            "precision",
            recall,
            [(0, usual), (1, usual)],
            [(found, right)],
        ),
        _plane(
            "Calibration",
            "predicted probability",
            "observed share",
            calibration,
            [(0, 0), (reach, reach)],
            calibration,
            reach,
        ),
    ]


def _plane(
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


def _by_round(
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
        chart.add("", values, show_dots=len(rounds) <= _MAX_SIDE and not is_whole)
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


def _between_sites(
    title: str,
    summary: Summary,
    table: Array,
    written: Callable[[float], str],
    blank: str,
    slight: float = 0.0,
) -> Figure:
    """Columns go by the rows' numbers, since names can be long and alike."""
    sites, places = words.by_concern(summary), {s: n for n, s in enumerate(sorted(summary.sites))}
    order = [places[site] for site in sites]
    names = [f"{site} ({number})" for number, site in enumerate(sites, 1)]
    table = table[order][:, order[:_MAX_SIDE]]
    return _heatmap(title, names, np.arange(table.shape[1]) + 1, table, written, blank, slight)


def _heatmap(
    title: str,
    names: Sequence[str],
    columns: Array,
    table: Array,
    written: Callable[[float], str],
    blank: str,
    slight: float = 0.0,
) -> Figure:
    """A value nearer to 0 than `slight` gets no colour."""
    if len(table) > _MAX_SIDE:
        title, table = f"{title}, for {_MAX_SIDE} of {len(table)} sites", table[:_MAX_SIDE]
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
