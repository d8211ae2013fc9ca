"""The one MLflow run of a training."""

import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, RunTag
from mlflow.entities import Run as Stored
from mlflow.utils.file_utils import get_local_path_or_none

from fedloom.exchange.history import History
from fedloom.files import sync_tree
from fedloom.tracking import figures, library
from fedloom.tracking.connection import tolerating

NONCE = "fedloom.nonce"
_CREATED = "fedloom.created"
# One tag per round, of which the highest counts: a late writer cannot replace a newer hash.
_RECORD = "fedloom.record."
_CLAIM, _DROPPED = "name", ".twin"  # the first parameter of a run, and a value that no name has
_METRICS_PER_BATCH, _OTHERS_PER_BATCH = 800, 100  # a request holds at most 1,000 values


class Run:
    """Remembers what MLflow holds, so that a later call sends only what is new."""

    def __init__(self, client: MlflowClient, stored: Stored) -> None:
        self._client = client
        self.id: str = stored.info.run_id
        self.experiment_id: str = stored.info.experiment_id
        self.artifact_uri: str = stored.info.artifact_uri
        self.status: str = stored.info.status
        self.tags: dict[str, str] = dict(stored.data.tags)
        self.parameters = set(stored.data.params)
        self.metrics = set(stored.data.metrics)  # as it was found
        inputs, outputs = stored.inputs, stored.outputs
        self._datasets = (
            {(x.dataset.name, x.dataset.digest) for x in inputs.dataset_inputs} if inputs else set()
        )
        self.models = {x.model_id for x in outputs.model_outputs} if outputs else set()
        self.stops: set[int] = set()  # the rounds after which a result was logged
        if figures.BEST_ROUND in stored.data.metrics:
            self.stops = {m.step for m in client.get_metric_history(self.id, figures.BEST_ROUND)}

    @classmethod
    def find(cls, client: MlflowClient, experiment_id: str, history: History) -> Self | None:
        twins = _twins(client, experiment_id, history)
        return cls(client, twins[0]) if twins else None

    @classmethod
    def ensure(cls, client: MlflowClient, experiment_id: str, history: History) -> Self:
        twins = _twins(client, experiment_id, history)
        while not twins:
            tags = {
                **history.opening.origin,
                **figures.tags(history.parameters),
                NONCE: history.opening.nonce,
                _CREATED: str(time.time_ns()),
                "fedloom.training_id": history.box.training,
                "mlflow.source.name": "fedloom",
            }
            run_name = figures.run_name(history.parameters, history.box.training)
            client.create_run(
                experiment_id, figures.milliseconds(history.opened_at), tags, run_name
            )
            twins = _twins(client, experiment_id, history)
        # MLflow lets a parameter be set once. So of two trackers, of which one would keep a run and
        # one drop it, the second fails here and looks again.
        for twin in twins[1:]:
            client.log_param(twin.info.run_id, _CLAIM, _DROPPED, synchronous=True)
            client.delete_run(twin.info.run_id)
        run = cls(client, twins[0])
        run.log(parameters=figures.parameters(history.parameters))
        run.log_datasets(history)
        return run

    @property
    def recorded(self) -> tuple[int, str] | None:
        """The last round that is fully logged, and the hash of its record."""
        return max(_records(self.tags).items(), default=None)

    def log(
        self,
        points: Iterable[figures.Point] = (),
        parameters: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
        model_id: str | None = None,
    ) -> None:
        """Tags go last, so that they can vouch for the rest. A parameter keeps its first value."""
        metrics = [Metric(*p, model_id if p.key.startswith("best.") else None) for p in points]
        params = [Param(k, v) for k, v in (parameters or {}).items() if k not in self.parameters]
        changed = {key: value for key, value in (tags or {}).items() if self.tags.get(key) != value}
        while metrics or params or changed:
            some_metrics, metrics = metrics[:_METRICS_PER_BATCH], metrics[_METRICS_PER_BATCH:]
            some_params, params = params[:_OTHERS_PER_BATCH], params[_OTHERS_PER_BATCH:]
            some_tags, changed = ({}, changed) if metrics or params else (changed, {})
            marks = [RunTag(*tag) for tag in some_tags.items()]
            self._client.log_batch(self.id, some_metrics, some_params, marks, synchronous=True)
            self.parameters |= {param.key for param in some_params}
            self.tags |= some_tags

    def log_datasets(self, history: History) -> None:
        new = [
            x for x in figures.datasets(history) if (x["name"], x["digest"]) not in self._datasets
        ]
        inputs = [
            DatasetInput(
                Dataset(**x),
                [
                    InputTag(
                        "mlflow.data.context",
                        "training" if x["name"] in history.sites else "testing",
                    )
                ],
            )
            for x in new
        ]
        for start in range(0, len(inputs), _OTHERS_PER_BATCH):
            self._client.log_inputs(self.id, inputs[start : start + _OTHERS_PER_BATCH])
        self._datasets |= {(x["name"], x["digest"]) for x in new}

    def log_rounds(self, points: Iterable[figures.Point], last: int, hash: str) -> None:
        self.log(points, tags={f"{_RECORD}{last}": hash})

    def drop_earlier_hashes(self) -> None:
        for earlier in sorted(_records(self.tags))[:-1]:
            self.untag(f"{_RECORD}{earlier}")

    def untag(self, key: str) -> None:
        if self.tags.pop(key, None) is not None:
            with tolerating("RESOURCE_DOES_NOT_EXIST"):
                self._client.delete_tag(self.id, key)

    def write(self, files: Mapping[str, str | bytes]) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, content in files.items():
                file = Path(scratch, name)
                file.parent.mkdir(exist_ok=True)
                file.write_bytes(content.encode() if isinstance(content, str) else content)
            self.upload(Path(scratch))

    def upload(self, folder: Path, path: str | None = None) -> None:
        with library.our_defaults(library.TRANSFER):
            self._client.log_artifacts(self.id, str(folder), path)
        sync_upload(folder, f"{self.artifact_uri}/{path or ''}")

    def end(self, status: str, at: float) -> None:
        self._client.set_terminated(self.id, status, figures.milliseconds(at))
        self.status = status

    def reopen(self) -> None:
        if self.status != "RUNNING":
            self._client.update_run(self.id, status="RUNNING")
            self.status = "RUNNING"


def sync_upload(folder: Path, address: str) -> None:
    """A local store syncs only its database, whose marks would then vouch for empty files."""
    if local := get_local_path_or_none(address):
        sync_tree(Path(local), like=folder)


def _twins(client: MlflowClient, experiment_id: str, history: History) -> list[Stored]:
    """The one to keep comes first: one that is in use, or else the oldest."""

    def rank(run: Stored) -> tuple[bool, bool, int, str]:
        claim, created = run.data.params.get(_CLAIM), int(run.data.tags.get(_CREATED, 0))
        return claim == _DROPPED, claim is None, created, run.info.run_id

    found = client.search_runs([experiment_id], f"tags.`{NONCE}` = '{history.opening.nonce}'")
    return sorted(found, key=rank)


def _records(tags: Mapping[str, str]) -> dict[int, str]:
    return {int(k.removeprefix(_RECORD)): v for k, v in tags.items() if k.startswith(_RECORD)}
