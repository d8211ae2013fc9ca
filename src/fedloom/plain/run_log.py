"""What a step logs to the MLflow run that it is given."""

import time
from collections.abc import Mapping
from pathlib import Path

from fedloom.config.blocks import Mlflow
from fedloom.errors import InputError
from fedloom.tracking.connection import Connection, tolerating


class RunLog:
    """With no run it does nothing. A wrong run or login shows at once, before any work."""

    def __init__(self, run_id: str, uri: str) -> None:
        self._run = run_id
        if run_id:
            self._connection = Connection(Mlflow(uri=uri or None))
            with self._connection.session() as client:
                with tolerating("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                    client.get_run(run_id)
                    return
                raise InputError(f"MLflow at {self._connection.shown} has no run '{run_id}'.")

    def metrics(self, figures: Mapping[str, float | None], round: int) -> None:
        if self._run:
            from fedloom.tracking import figures as shown
            from fedloom.tracking.run import Run

            at = shown.milliseconds(time.time())
            points = [shown.Point(k, n, at, round) for k, n in figures.items() if n is not None]
            with self._connection.session() as client:
                Run(client, client.get_run(self._run)).log(points)

    def folder(self, folder: str, path: str) -> None:
        if self._run:
            from fedloom.tracking.run import Run

            with self._connection.session() as client:
                Run(client, client.get_run(self._run)).upload(Path(folder), path)
