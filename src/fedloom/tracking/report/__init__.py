"""The report of a finished training: one HTML page that needs no script and no network."""

import functools
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from fedloom.errors import FedloomError
from fedloom.exchange.history import History
from fedloom.tracking.report import curves, grids, words

if TYPE_CHECKING:
    from jinja2 import Template


def render(history: History) -> str:
    summary = history.summary
    if summary is None:
        raise FedloomError("The training has no result to report yet.")
    finished = datetime.fromtimestamp(history.published_at or history.indexed_at, UTC)
    return template().render(
        summary=summary,
        parameters=history.opening.parameters | history.opening.origin,
        finished=f"{finished:%Y-%m-%d %H:%M} UTC",
        opening=words.opening(history, summary),
        sites=[(name, summary.sites[name]) for name in grids.by_concern(summary)],
        shown=words.shown_metrics(summary),
        learning=curves.learning(history, summary),
        shares=curves.shares(history, summary),
        share_grids=grids.shares(history, summary),
        influence=grids.influence(history, summary),
        overlap=grids.overlap(history, summary),
        pairs=words.pairs(summary),
        words=words,
    )


@functools.cache
def template() -> "Template":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["shortened"] = words.shortened
    return environment.get_template("page.html")
