"""What follows a training: moving the alias, and scoring a batch."""

import logging
import tempfile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedloom.config.blocks import Mlflow
from fedloom.errors import InputError
from fedloom.plain.artifacts import Artifact
from fedloom.plain.model import checked
from fedloom.summary import Summary
from fedloom.tracking import registry
from fedloom.tracking.connection import Connection

log = logging.getLogger("fedloom")


def promote(summary: Artifact, alias: str, force: bool, uri: str) -> tuple[bool, str]:
    """Whether the alias points to the summary's model, and the version that it points to."""
    try:
        result = Summary.model_validate_json(Path(summary.path).read_bytes())
    except OSError, ValidationError:
        raise InputError("summary is not the output of that name of a training.") from None
    tracked = result.mlflow
    if tracked is None or tracked.model_uri is None:
        raise InputError("That training registered no model, so there is none to promote.")
    if not (alias := alias or tracked.awaits or ""):
        raise InputError("Give alias, or train with mlflow: {alias: NAME, promote: false}.")
    keys = {"uri": uri or tracked.tracking_uri, "alias": alias, "require": tracked.require}
    settings = checked(mlflow=keys).mlflow
    _, name, number = tracked.model_uri.split("/")
    with Connection(settings).session() as client:
        version = client.get_model_version(name, number)
        if registry.hash_of(version) != result.model_hash:
            raise InputError(f"In this MLflow, {tracked.model_uri} is another training's model.")
        note = registry.promote(client, version, settings, result, force=force)
        holder = registry.holder_of(client, name, alias)
    log.warning("%s", note or f"@{alias} points to {tracked.model_uri}.")
    return holder == number, f"models:/{name}/{holder}" if holder else ""


def score(
    data: Artifact,
    model: Artifact | None,
    model_uri: str,
    format: dict[str, Any],
    uri: str,
    *,
    predictions: Artifact,
) -> None:
    from fedloom.api import registered_model
    from fedloom.models import card
    from fedloom.models.predictor import Predictor

    if bool(model) == bool(model_uri):
        raise InputError("Give one of model and model_uri.")
    reading = checked(format=format).format
    with tempfile.TemporaryDirectory() as scratch:
        if model:
            folder = Path(model.path)
        else:
            folder = registered_model(model_uri, Mlflow(uri=uri or None), Path(scratch))
        predictor, rows = Predictor(folder), data.path
        if card.GLOBAL in predictor.card.parts:
            table = predictor.predict(rows, reading, as_table=True)
        else:  # a folder with a file for each site
            files = {file.stem: str(file) for file in sorted(Path(rows).glob("[!._]*"))}
            table = predictor.predict(files, reading)
    table.to_parquet(predictions.path, index=False)
    predictions.metadata.update(rows=len(table), model_hash=predictor.card.hash)
