"""A run's model as MLflow's logged model, which fills the Models tab and column."""

import json
import re
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput
from mlflow.entities.model_registry import ModelVersion

from fedloom.exchange.history import History
from fedloom.tracking import figures, library
from fedloom.tracking.connection import tolerating
from fedloom.tracking.run import Run, sync_upload

_HASH = "fedloom.model_hash"


def upload(
    client: MlflowClient, run: Run, history: History, folder: Path, hash: str
) -> tuple[str, str | None]:
    """Where the model then lies, and its ID. Each has a place of its own, which stays intact."""
    model = None
    with tolerating("ENDPOINT_NOT_FOUND"):  # a server from before MLflow 3
        found = client.search_logged_models([run.experiment_id], f"source_run_id = '{run.id}'")
        model = next((x for x in found if x.tags.get(_HASH) == hash), None)  # of a crashed try
        name = figures.model_kind(history.parameters)
        model = model or client.create_logged_model(run.experiment_id, name, run.id, {_HASH: hash})
    if model is None:
        run.upload(folder, path := f"models/{hash[:8]}")
        return f"{run.artifact_uri}/{path}", None
    if model.status != "READY":
        with library.our_defaults(library.TRANSFER):
            client.log_model_artifacts(model.model_id, str(folder))
        sync_upload(folder, model.artifact_location)
        client.finalize_logged_model(model.model_id, "READY")
    return model.artifact_location, model.model_id


def link(client: MlflowClient, run: Run, version: ModelVersion, step: int) -> str | None:
    """Ties the version's logged model to it and to the run. Returns its ID, if the run made one."""
    found = re.search(r"/(m-[0-9a-f]{32})/artifacts$", version.source or "")
    if found is None or version.run_id != run.id:
        return None
    if (model_id := found[1]) not in run.models:
        versions = json.dumps([{"name": version.name, "version": int(version.version)}])
        client.set_logged_model_tags(model_id, {"mlflow.modelVersions": versions})
        client.log_outputs(run.id, [LoggedModelOutput(model_id, step)])
        run.models.add(model_id)
    return model_id
