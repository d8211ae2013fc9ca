"""Brings MLflow up to date with a training's history, however often and however late."""

import re
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import safetensors.numpy

from fedloom.config.blocks import Mlflow
from fedloom.errors import InputError, TrackingError
from fedloom.exchange.history import History
from fedloom.files import saving_results, write_text
from fedloom.models import card
from fedloom.names import slug
from fedloom.summary import Summary, Tracked
from fedloom.tracking import describing, ending, figures, registry, report
from fedloom.tracking.connection import Connection, tolerating

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run as StoredRun

    from fedloom.tracking.run import Run


_TRAINING = "fedloom.training_id"
_LOST_A_RACE = ("INVALID_PARAMETER_VALUE", "RESOURCE_DOES_NOT_EXIST", "BAD_REQUEST")
_RACES = 8  # each write that another tracker makes first can cost one attempt


class Tracker:
    """For one thread at a time. Any number of trackers may follow the same training."""

    def __init__(self, settings: Mlflow, name: str, *, keep_weights: bool = False) -> None:
        self._connection = Connection(settings)
        self._settings, self._keep_weights = settings, keep_weights
        self._experiment = settings.experiment or name
        self._model = registry.model_name(settings, name)
        self._runs: dict[str, Run] = {}

    @property
    def is_local(self) -> bool:
        return self._connection.file is not None

    def connect(self) -> None:
        """The slow start. InputError means that the user must act; TrackingError, an outage."""
        if not re.fullmatch(registry.NAME, self._model):
            raise InputError(f"mlflow.model is '{self._model}', but cannot hold any of / : @ ? # %")
        with self._connection.session() as client:
            self._find_experiment(client)
            # What follows would otherwise be done after the last round, when the user waits.
            client.search_model_versions("run_id = ''")
            import fedloom.tracking.logged  # noqa: F401
        report.templates()

    def sync(self, history: History) -> Tracked:
        return self._update(history, lambda _, run: self._tracked(run))

    def publish(self, history: History, folder: Path) -> Tracked:
        """`folder` holds model/, unless the sites keep theirs. It gains the report."""
        summary = history.summary
        if summary is None:
            raise TrackingError("The training has no result to publish yet.")

        def finish(client: MlflowClient, run: Run) -> Tracked:
            tracked, model_id = self._register(client, run, history, summary, folder / "model")
            complete = summary.model_copy(update={"mlflow": tracked})
            pages = report.pages(history, complete)
            with saving_results(folder):
                write_text(folder / report.REPORT, pages[report.REPORT])
            ending.log_result(run, history, complete, pages, model_id)
            return tracked

        return self._update(history, finish)

    def fail(self, history: History, reason: str, status: str = "FAILED") -> None:
        def mark(_: MlflowClient, run: Run) -> None:
            run.log(tags=describing.failure(status, reason, len(history.entries)))
            run.end(status, time.time())

        self._update(history, mark)

    def fail_in_setup(
        self,
        training_id: str,
        origin: Mapping[str, str],
        settings: Mapping[str, str],
        status: str,
        reason: str,
    ) -> None:
        """In a run of its own, which a later failure of the same set-up takes over."""
        with self._connection.session() as client:
            from fedloom.tracking.run import NONCE, Run

            found = self._runs_of(client, training_id)
            own = [
                x for x in found if NONCE not in x.data.tags and x.info.lifecycle_stage == "active"
            ]
            run = Run(client, own[0] if own else self._bare_run(client, training_id, origin))
            run.log(
                parameters=figures.parameters(settings), tags=describing.failure(status, reason, 0)
            )
            run.end(status, time.time())

    def is_open(self, training_id: str) -> bool:
        """Whether MLflow shows the training as running, or not at all."""
        with self._connection.session() as client:
            runs = self._runs_of(client, training_id)
        return not runs or any(run.info.status == "RUNNING" for run in runs)

    def result(self, training_id: str) -> Summary | None:
        with self._connection.session() as client, tempfile.TemporaryDirectory() as scratch:
            for run in self._runs_of(client, training_id):
                if run.info.status == "FINISHED":
                    file = client.download_artifacts(run.info.run_id, "summary.json", scratch)
                    return Summary.model_validate_json(Path(file).read_bytes())
        return None

    def end(self, training_id: str, origin: Mapping[str, str], status: str, reason: str) -> None:
        """Needs no history. A run that has already ended keeps its status and its reason."""
        with self._connection.session() as client:
            runs = self._runs_of(client, training_id)
            for run in runs or [self._bare_run(client, training_id, origin)]:
                if (run.info.status, run.info.lifecycle_stage) == ("RUNNING", "active"):
                    for tag in describing.failure(status, reason).items():
                        client.set_tag(run.info.run_id, *tag)
                    client.set_terminated(run.info.run_id, status)

    def recorded_hash(self, history: History) -> tuple[int, str] | None:
        """The last round that MLflow holds, and the hash of its record. Writes nothing."""
        if self._connection.file and not self._connection.file.exists():
            return None
        try:
            with self._connection.session() as client:
                from fedloom.tracking.run import Run

                experiment = self._find_experiment(client)
                run = Run.find(client, experiment, history) if experiment else None
                return run.recorded if run else None
        except InputError as error:
            raise TrackingError(error.public) from None

    def _update[T](self, history: History, finish: Callable[[MlflowClient, Run], T]) -> T:
        def attempt(client: MlflowClient) -> T:
            # After a failure, MLflow is asked again what it holds.
            run = self._runs.pop(history.opening.nonce, None) or self._open_run(client, history)
            self._log_rounds(run, history)
            run.drop_earlier_hashes()
            result = finish(client, run)
            self._runs[history.opening.nonce] = run
            return result

        try:
            with self._connection.session() as client:
                for _ in range(_RACES):
                    # In a local store, the race may be for an artifact folder.
                    with tolerating(*_LOST_A_RACE), suppress(FileExistsError):
                        return attempt(client)
                return attempt(client)
        except InputError as error:
            raise TrackingError(error.public) from None

    def _find_experiment(self, client: MlflowClient) -> str | None:
        experiment = client.get_experiment_by_name(self._experiment)
        if experiment and experiment.lifecycle_stage != "active":
            raise InputError(
                f"The MLflow experiment '{self._experiment}' is deleted. Name another in "
                "mlflow.experiment, or restore it: "
                f"mlflow experiments restore -x {experiment.experiment_id}"
            )
        return str(experiment.experiment_id) if experiment else None

    def _runs_of(self, client: MlflowClient, training_id: str) -> list[StoredRun]:
        """With deleted runs, which would otherwise be made again."""
        from mlflow.entities import ViewType

        if (experiment := self._find_experiment(client)) is None:
            return []
        pattern = re.sub(r"[^A-Za-z0-9-]", "_", training_id)  # MLflow's filters have no escapes
        query = f"tags.`{_TRAINING}` LIKE '{pattern}'"
        found = client.search_runs([experiment], query, ViewType.ALL)
        return [run for run in found if run.data.tags[_TRAINING] == training_id]

    def _bare_run(
        self, client: MlflowClient, training_id: str, origin: Mapping[str, str]
    ) -> StoredRun:
        """For a training that failed before its model was chosen."""
        tags = {**origin, _TRAINING: training_id, "mlflow.source.name": "fedloom"}
        name = f"set-up-{training_id[:16]}"
        run: StoredRun = client.create_run(
            self._ensure_experiment(client), tags=tags, run_name=name
        )
        return run

    def _ensure_experiment(self, client: MlflowClient) -> str:
        while (experiment := self._find_experiment(client)) is None:
            # Beside the store; MLflow would take whatever folder the process is in.
            file = self._connection.file
            place = (file.parent / "mlruns" / slug(self._experiment)).as_uri() if file else None
            with tolerating("RESOURCE_ALREADY_EXISTS"):
                tags = {"mlflow.experimentKind": "custom_model_development"}
                client.create_experiment(self._experiment, place, tags)
        return experiment

    def _open_run(self, client: MlflowClient, history: History) -> Run:
        from fedloom.tracking.run import Run

        run = Run.ensure(client, self._ensure_experiment(client), history)
        if run.recorded is None:
            run.log(figures.of_round(history, 0))
        return run

    def _log_rounds(self, run: Run, history: History) -> None:
        done, hash = run.recorded or (0, "")
        if 0 < done <= len(history.entries) and history.entries[done - 1].hash != hash:
            raise TrackingError(
                f"MLflow holds another round {done} than the exchange, which was rolled back or "
                f"rewritten. To track the training as it is now, delete the MLflow run {run.id}."
            )
        new = range(done + 1, len(history.entries) + 1)
        if not new:
            return
        run.reopen()
        run.untag(describing.FAILURE)
        run.untag(describing.DESCRIPTION)
        points: list[figures.Point] = []
        for round in new:
            points += [*figures.of_round(history, round), *figures.site_losses(history, round - 1)]
            if round - 1 not in run.stops:  # a stop has logged them already
                points += figures.validation(history, round - 1)
            if self._keep_weights:
                run.write({f"rounds/{round:04}.safetensors": _weights(history, round)})
        run.write({f"rounds/{round:04}.json": figures.round_note(history, round) for round in new})
        run.log_rounds(points, new[-1], history.entries[-1].hash)

    def _register(
        self, client: MlflowClient, run: Run, history: History, summary: Summary, model: Path
    ) -> tuple[Tracked, str | None]:
        """Also the ID of its logged model."""
        from fedloom.tracking import logged

        name, alias, hash = self._model, self._settings.alias, summary.model_hash
        if hash is None or self._settings.trial:
            return self._tracked(run), None
        version, about = registry.find(client, name, run, hash), describing.result(summary)
        if version is not None and not ending.is_logged(run, history):
            client.update_model_version(name, version.version, about)
        if version is None and hash == summary.start_hash:
            version = registry.same_as(client, name, summary)
        if version is None:
            source, own = logged.upload(client, run, history, _checked(model, hash), hash)
            version = registry.register(client, name, run, summary, source, own, about)
            if own and own not in str(version.source):  # a twin was first
                client.delete_logged_model(own)
        model_id = logged.link(client, run, version, summary.rounds)
        note, left = None, dict[str, Any]()
        if alias and self._settings.promote:
            note = registry.promote(client, version, self._settings, summary, run_id=run.id)
        elif alias:
            note = f"@{alias} is left to a later step, as mlflow.promote is false."
            left = {"awaits": alias, "require": self._settings.require}
        holds = alias and registry.holder_of(client, name, alias) == str(version.version)
        uri = f"models:/{name}/{version.version}"
        return self._tracked(
            run, model_uri=uri, alias=alias if holds else None, alias_note=note, **left
        ), model_id

    def _tracked(self, run: Run, **of_model: Any) -> Tracked:
        return Tracked(
            run_id=run.id,
            tracking_uri=self._connection.shown,
            experiment_id=run.experiment_id,
            **of_model,
        )


def _checked(model: Path, hash: str) -> Path:
    if card.read_card(model).hash != hash:
        raise TrackingError(f"{model} is not the model that this training published.")
    return model


def _weights(history: History, round: int) -> bytes:
    return safetensors.numpy.save(history.weights(round))
