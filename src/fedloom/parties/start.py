"""The model that `start_from` names. Its weights, columns and scaling are taken, and no code."""

import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Holding, StartingPart
from fedloom.models import card
from fedloom.names import COORDINATOR, listed, payload_for
from fedloom.parties.party import Party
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
        else:
            folder, name = card.find_model(Path(federation.locate(address))), ""
        model = card.read_card(folder)
        vectors = {key: card.read_vector(folder, key, part) for key, part in model.parts.items()}
    if (model.mode == "vertical") != (federation.mode == "vertical"):
        raise InputError(f"start_from is a {model.mode} model, no use in {federation.mode} mode.")
    if model.target.task != federation.task:
        raise InputError(f"start_from is a model for {model.target.task}, not {federation.task}.")
    return Earlier(name or f"{model.name} ({model.hash[:12]})", model, vectors)


def attach_parts(
    party: Party, draft: Draft, earlier: Earlier, holdings: Mapping[str, Holding]
) -> None:
    """Gives each vertical site its part of a joint model."""
    parts = earlier.model.parts
    sites = [site for site, holding in holdings.items() if holding.has_features]
    if sorted(parts) != sites:
        raise InputError(
            f"The model in start_from has parts for {listed(parts)}, but the sites with columns "
            f"are {listed(sites)}."
        )
    for site, part in parts.items():
        start = StartingPart(features=part.features, layout=part.layout)
        draft.enclose(payload_for(site, "start"), [site, COORDINATOR], start)
        draft.attach_vector(payload_for(site, "weights"), [site], earlier.vectors[site])
