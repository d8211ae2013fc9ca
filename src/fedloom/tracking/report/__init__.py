"""The report of a finished training: one HTML page that needs no script and no network."""

import functools
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from fedloom.errors import FedloomError
from fedloom.exchange.history import History
from fedloom.summary import Summary
from fedloom.tracking.report import numbers, quality, words

if TYPE_CHECKING:
    from jinja2 import Environment

REPORT, WEIGHTS = "report.html", "weights.html"


def render(history: History, summary: Summary | None = None) -> str:
    return pages(history, summary)[REPORT]


def pages(history: History, summary: Summary | None = None) -> dict[str, str]:
    """The report, and its figure of the weights alone. `summary` adds what MLflow did."""
    from fedloom.tracking.report import charts

    summary = summary or history.summary
    if summary is None:
        raise FedloomError("The training has no result to report yet.")
    values = _values(
        summary,
        history.parameters | history.opening.origin,
        history.published_at or history.indexed_at,
        learning=charts.learning(history, summary),
        shares=charts.shares(history, summary),
        influence=charts.influence(history, summary),
    )
    names = {REPORT: "page.html", WEIGHTS: "weights.html"}
    return {page: templates().get_template(name).render(values) for page, name in names.items()}


def for_site(site: str, summary: Summary, parameters: Mapping[str, str], at: float) -> str:
    """From the site's own copy of the summary. It cannot read the rounds' records."""
    values = _values(summary, parameters, at, site, learning=(), shares=(), influence=None)
    return templates().get_template("page.html").render(values)


def _values(
    summary: Summary, parameters: Mapping[str, str], at: float, site: str | None = None, **more: Any
) -> dict[str, Any]:
    from fedloom.tracking.report import charts

    order = sorted(words.by_concern(summary), key=lambda name: name != site)
    return {
        "summary": summary,
        "reader": site,
        "parameters": parameters,
        "finished": f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M} UTC",
        "sites": [(name, summary.sites[name]) for name in order],
        "decisions": charts.decisions(summary),
        "overlap": charts.overlap(summary),
        **more,
    }


@functools.cache
def templates() -> Environment:
    """Loads the drawing library too, so that a caller can have it done while sites train."""
    import jinja2

    import fedloom.tracking.report.charts  # noqa: F401

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"numbers": numbers, "quality": quality, "words": words}
    for name in environment.list_templates(["html", "css"]):
        environment.get_template(name)
    return environment
