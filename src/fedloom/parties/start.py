"""The model that `start_from` names. Its weights, columns and scaling are taken, and no code."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from fedloom.config.federation import Federation
from fedloom.config.learning import Family
from fedloom.data.schema import Features, Target
from fedloom.errors import InputError
from fedloom.exchange.history import model_letter
from fedloom.models import card
from fedloom.parties import marker
from fedloom.parties.party import Party
from fedloom.tracking import registry

Vectors = dict[str, NDArray[Any]]  # by part


@dataclass(frozen=True)
class Earlier:
    name: str
    model: card.ModelCard
    vectors: Vectors


class Agreed(NamedTuple):
    """What the coordinator makes of the sites' registrations."""

    features: Features | None  # None where each site has its own
    target: Target
    class_rows: list[int]  # in training, over all sites
    family: Family
    earlier: Earlier | None
    giveaways: tuple[str, ...]
    notes: tuple[str, ...]


def find(federation: Federation, address: str) -> Earlier | None:
    """None if the registry does not have that model or alias yet."""
    with tempfile.TemporaryDirectory() as scratch:
        if address.startswith("models:/"):
            found = registry.download(address, federation.mlflow, Path(scratch))
            if found is None:
                return None
            name, (model, vectors) = found[1], _saved(found[0])
        else:
            name, (model, vectors) = "", _in_folder(Path(federation.locate(address)))
    if (card.GLOBAL in model.parts) != federation.has_global_model:
        raise InputError(f"{address} is a {model.mode} model, no use in {federation.mode} mode.")
    if model.target.task != federation.task:
        raise InputError(f"{address} is a model for {model.target.task}, not {federation.task}.")
    return Earlier(name or f"{model.name} ({model.hash[:12]})", model, vectors)


def _in_folder(folder: Path) -> tuple[card.ModelCard, Vectors]:
    if marker.read_marker(folder) and not (folder / "model").exists():
        return _best_so_far(marker.party_of(folder), folder)
    # In a folder of runs, the newest may be this very training.
    return _saved(card.find_model(folder, or_older=True))


def _saved(folder: Path) -> tuple[card.ModelCard, Vectors]:
    model = card.read_card(folder)
    return model, {key: card.read_vector(folder, key, part) for key, part in model.parts.items()}


def _best_so_far(party: Party, folder: Path) -> tuple[card.ModelCard, Vectors]:
    """Of an unfinished training, from its exchange."""
    turn, federation = party.turn(), party.federation
    if turn.rounds_done < 1 or not federation.has_global_model:
        raise InputError(f"The training in {folder} has no model to start from. Resume it first.")
    best, layout = turn.rounds_done if turn.best is None else turn.best, party.layout
    vector = model_letter(party.box, best).vector("model", layout.dtype, layout.length)
    part = card.Part.model_validate(
        {
            "features": party.features,
            "type": party.opening.parameters["model.type"],
            "layout": layout,
            "hash": card.vector_hash(vector),
            "reading": {},
        }
    )
    model = card.ModelCard(
        name=federation.name,
        mode=federation.mode,
        id=federation.id,
        label=party.index.target.name,
        target=party.index.target,
        parts={card.GLOBAL: part},
    )
    return model, {card.GLOBAL: vector}
