"""The model that `start_from` names. Its weights, columns and scaling are taken, and no code."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.models import card
from fedloom.tracking import registry


@dataclass(frozen=True)
class Earlier:
    name: str
    model: card.ModelCard
    vectors: dict[str, NDArray[Any]]  # by part


def find(federation: Federation, address: str) -> Earlier | None:
    """None if the registry does not have that model or alias yet."""
    with tempfile.TemporaryDirectory() as scratch:
        if address.startswith("models:/"):
            found = registry.download(address, federation.mlflow, Path(scratch))
            if found is None:
                return None
            folder, name = found
        else:  # in a folder of runs, the newest may be this very training
            folder, name = card.find_model(Path(federation.locate(address)), or_older=True), ""
        model = card.read_card(folder)
        vectors = {key: card.read_vector(folder, key, part) for key, part in model.parts.items()}
    if (card.GLOBAL in model.parts) != federation.has_global_model:
        raise InputError(f"{address} is a {model.mode} model, no use in {federation.mode} mode.")
    if model.target.task != federation.task:
        raise InputError(f"{address} is a model for {model.target.task}, not {federation.task}.")
    return Earlier(name or f"{model.name} ({model.hash[:12]})", model, vectors)
