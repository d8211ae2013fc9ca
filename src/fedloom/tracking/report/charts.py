"""The report's figures: pygal draws the curves, and pandas the heatmaps.

Matplotlib would add 0.3 s of import and 0.04 s a figure to every training.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from xml.etree import ElementTree

import pandas as pd
import pygal
from markupsafe import Markup
from pandas.io.formats.style import Styler

from fedloom.exchange.history import History
from fedloom.summary import Summary
from fedloom.tracking.report import words

_MAX_LINES = 8  # more sites than colours are shown as a heatmap
_MAX_SIDE = 60  # cells; past it, rounds are joined and sites left out
_MAX_WITH_TEXT = 10  # columns
_BLUE, _ORANGE = "42 118 180", "224 110 30"


@dataclass(frozen=True)
class Figure:
    title: str
    drawing: Markup
    legend: Sequence[tuple[str, str]]  # a CSS style, and what it stands for


def learning(history: History, summary: Summary) -> list[Figure]:
    records = [entry.record for entry in history.entries]
    scores = {
        "held out": [*(record.validation for record in records), history.last_validation],
        "test set": [history.test(round) for round in range(len(records) + 1)],
    }
    # An untrained model would flatten the rest.
    first = 0 if history.index.start_from and history.index.model else 1
    figures = []
    for metric in ("loss", words.shown_metrics(summary)[0]):
        values = {label: [s.get(metric) for s in rounds] for label, rounds in scores.items()}
        table = pd.DataFrame(values, dtype=float).iloc[first:].dropna(axis=1, how="all")
        if not table.empty:
            figures.append(_curves(words.title(metric), table, summary.best_round))
    return figures


def shares(history: History, summary: Summary) -> list[Figure]:
    """Weight and, if it ever fell, trust."""
    rounds = {entry.record.round: entry.record.shares for entry in history.entries}
    doubted = any(share.trust < 1 for shares in rounds.values() for share in shares.values())
    figures = []
    for kind in ("weight", "trust") if doubted else ("weight",):
        values = {r: {s: getattr(x, kind) for s, x in found.items()} for r, found in rounds.items()}
        table = pd.DataFrame(values).T.reindex(columns=words.by_concern(summary))
        if len(summary.sites) <= _MAX_LINES:
            figures.append(_curves(kind.capitalize(), table))
            continue
        width = math.ceil(summary.rounds / _MAX_SIDE)
        table = table.groupby((table.index - 1) // width * width + 1).mean().T
        written = "{:.1%}" if kind == "weight" else "{:.2f}"
        figures.append(_heatmap(f"{kind.capitalize()} by round", table, written.format))
    return figures


def influence(history: History, summary: Summary) -> Figure | None:
    # Sound sites pull slightly apart near the optimum, which should not look alarming.
    notable = 0.05 * (summary.metrics.get("validation", {}).get("loss") or 0.0)
    table = _between_sites(history, summary, history.mean_influence())
    return None if table is None else _heatmap("Influence", table, "{:.2g}".format, notable)


def overlap(history: History, summary: Summary) -> Figure | None:
    table = _between_sites(history, summary, summary.overlap.shared if summary.overlap else ())
    return None if table is None else _heatmap("IDs in common", table, "{:,.0f}".format)


def _between_sites(
    history: History, summary: Summary, matrix: Sequence[Sequence[float]]
) -> pd.DataFrame | None:
    """Columns go by the rows' numbers, since names can be long and alike."""
    if len(matrix) < 2:
        return None
    sites = words.by_concern(summary)
    table = pd.DataFrame(matrix, history.sites, history.sites, dtype=float).loc[sites, sites]
    table = table.mask(table.index.to_numpy()[:, None] == table.columns.to_numpy())
    numbers = range(1, len(sites) + 1)
    names = [f"{site} ({number})" for site, number in zip(sites, numbers, strict=True)]
    return table.set_axis(names).set_axis(numbers, axis=1).iloc[:, :_MAX_SIDE]


def _curves(title: str, table: pd.DataFrame, published: int | None = None) -> Figure:
    """A line for each column. Names stay out of the drawing: the page writes the legend."""
    stride, dots = math.ceil(len(table) / 10), len(table) <= _MAX_SIDE
    of_sites, percent = published is None, title in ("Weight", "Accuracy")
    written = (lambda share: f"{100 * share:.4g}%") if percent else "{:,.6g}".format
    chart = pygal.Line(
        width=440,
        height=244,
        margin=8,
        x_title="round" if of_sites else f"round (published: {published})",
        x_labels=[str(round) if round % stride == 0 else "" for round in table.index],
        truncate_label=-1,
        max_scale=7,
        include_x_axis=of_sites,
        value_formatter=written,
        allow_interruptions=True,
        show_dots=dots,
        show_legend=False,
        css=[],
        js=[],
    )
    for _, values in table.items():
        chart.add("", [None if math.isnan(value) else value for value in values])
    svg = ElementTree.fromstring(chart.render())
    for part in svg.findall("{*}defs") + svg.findall("{*}title"):  # its script, style and name
        svg.remove(part)
    for element in svg.iter():  # HTML needs no namespace
        element.tag = element.tag.rpartition("}")[2]
    svg.attrib |= {"role": "img", "aria-label": f"{title} by round"}
    # Sites' lines often cover each other, so the legend has their last values.
    last = table.ffill().fillna(0).iloc[-1].round(3)
    names = [f"{name}: {written(value)}" if of_sites else str(name) for name, value in last.items()]
    legend = [(f"background: var(--c{n})", name) for n, name in enumerate(names)]
    return Figure(title, Markup(ElementTree.tostring(svg, "unicode")), legend)


def _heatmap(
    title: str, table: pd.DataFrame, written: Callable[[float], str], notable: float = 0.0
) -> Figure:
    """No value under `notable` gets the darkest shade."""
    if len(table) > _MAX_SIDE:
        title, table = f"{title}, for {_MAX_SIDE} of {len(table)} sites", table.iloc[:_MAX_SIDE]
    largest = max(notable, table.abs().max().fillna(0).max()) or 1.0

    def shade(value: float) -> str:
        if math.isnan(value):
            return "background: var(--hatched)"
        depth = round(abs(value) / largest * 8) / 10
        return f"background: rgb({_ORANGE if value < 0 else _BLUE} / {depth + 0.04:.2f})"

    dense = len(table.columns) > _MAX_WITH_TEXT
    styled = Styler(table, uuid=title.split()[0]).format_index(escape="html")
    styled.map(shade).format((lambda _: "") if dense else written, na_rep="")  # type: ignore[arg-type]
    styled.set_table_attributes(f'class="heatmap{" dense" * dense}"')
    ends = [
        end * largest for end in (-1, -0.5, 0, 0.5, 1) if end >= 0 or (table < 0).any(axis=None)
    ]
    scale = [(shade(end), written(end)) for end in ends] if dense else []
    return Figure(title, Markup(styled.to_html()), scale)
