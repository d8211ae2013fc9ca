"""A published result in its MLflow run: files, description, figures and status."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING

from fedloom.exchange.history import History
from fedloom.summary import Summary
from fedloom.tracking import describing, figures

if TYPE_CHECKING:
    from fedloom.tracking.run import Run

_PUBLISHED, _VERSION = "fedloom.published_at", "fedloom.model_version"


def is_logged(run: Run, history: History) -> bool:
    """A stop is published again when the test set changes."""
    at = history.published_at
    return len(history.entries) in run.stops and float(run.tags.get(_PUBLISHED, 0)) >= (at or 0)


def log_result(
    run: Run, history: History, summary: Summary, pages: Mapping[str, str], model_id: str | None
) -> None:
    if run.recorded and run.recorded[0] > summary.rounds:
        return  # the training has been resumed since
    version = ((summary.mlflow and summary.mlflow.model_uri) or "").rpartition("/")[2]
    # A trial that is registered after all gets a report that says so.
    if not is_logged(run, history) or (version and run.tags.get(_VERSION) != version):
        tables = figures.tables(history, summary)
        files = {"summary.json": summary.model_dump_json(indent=2), **tables}
        run.write({**files, **pages})
        run.log_datasets(history)
        listing = json.dumps([{"path": name, "type": "table"} for name in tables])
        tags = {
            describing.DESCRIPTION: describing.result(summary),
            "mlflow.loggedArtifacts": listing,
        }
        run.log(tags=tags | figures.tags(history.parameters))
        # Last, since it marks the result as logged.
        points = () if is_logged(run, history) else figures.of_result(history, summary, run.metrics)
        marks = {_PUBLISHED: repr(history.published_at)} | ({_VERSION: version} if version else {})
        run.log(points, tags=marks, model_id=model_id)
        run.stops.add(summary.rounds)
    if describing.FAILURE in run.tags:  # a later attempt failed, and this one has not
        run.log(tags={describing.DESCRIPTION: describing.result(summary)})
        run.untag(describing.FAILURE)
    run.end("FINISHED", history.published_at or history.indexed_at)
