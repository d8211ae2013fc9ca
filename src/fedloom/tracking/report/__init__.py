"""The report of a finished training: one HTML page that needs no script and no network."""

import functools
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from fedloom.errors import FedloomError
from fedloom.exchange.history import History
from fedloom.summary import Summary
from fedloom.tracking.report import words

if TYPE_CHECKING:
    from jinja2 import Template


def render(history: History, summary: Summary | None = None) -> str:
    """`summary` replaces the history's, to add what MLflow did with the model."""
    from fedloom.tracking.report import charts

    summary = summary or history.summary
    if summary is None:
        raise FedloomError("The training has no result to report yet.")
    finished = datetime.fromtimestamp(history.published_at or history.indexed_at, UTC)
    return template().render(
        summary=summary,
        parameters=history.parameters | history.opening.origin,
        finished=f"{finished:%Y-%m-%d %H:%M} UTC",
        opening=words.opening(summary),
        sites=[(name, summary.sites[name]) for name in words.by_concern(summary)],
        shown=words.shown_metrics(summary),
        learning=charts.learning(history, summary),
        shares=charts.shares(history, summary),
        influence=charts.influence(history, summary),
        overlap=charts.overlap(history, summary),
        pairs=words.pairs(summary),
        words=words,
    )


@functools.cache
def template() -> "Template":
    """Loads the drawing libraries too, so that a caller can have it done while sites train."""
    import jinja2

    import fedloom.tracking.report.charts  # noqa: F401

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html")
