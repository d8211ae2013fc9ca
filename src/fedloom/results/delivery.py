"""Writes a party's results to its output folder, from the exchange and its own code."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fedloom import files
from fedloom.config.learning import Model
from fedloom.data.schema import Features
from fedloom.errors import InputError
from fedloom.exchange.address import Address
from fedloom.exchange.history import model_letter
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Publication, Registration, Upload
from fedloom.models import card
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.summary import Summary


@dataclass(frozen=True)
class Piece:
    """One part of the published model."""

    site: str | None  # None for a global model
    spec: Model
    features: Features
    vector: NDArray[Any]
    weight: float = 1.0


def summary_of(party: Party, round: int) -> Summary:
    name = "summary" if party.name == COORDINATOR else payload_for(party.name, "summary")
    return party.from_coordinator("publish", round, Publication).enclosure(name, Summary)


def save_summary(summary: Summary, out: Path) -> None:
    files.write_text(out / "summary.json", summary.model_dump_json(indent=2) + "\n")


def save_model(party: Party, round: int, out: Path) -> None:
    """Leaves `out/model`, unless this party gets no part of the model."""
    publication = party.from_coordinator("publish", round, Publication).message
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".draft-") as scratch:
        folder = Path(scratch, "model")
        folder.mkdir()
        parts = {
            piece.site or card.GLOBAL: _save(party, piece, folder)
            for piece in pieces(party, publication)
        }
        if not parts:
            return
        federation = party.federation
        model = card.ModelCard(
            name=federation.name,
            mode=federation.mode,
            id=federation.id,
            label=federation.label,
            target=party.index.target,
            parts=parts,
            absent_parts=tuple(site for site in modelled(party, publication) if site not in parts),
        )
        (folder / card.CARD).write_text(model.model_dump_json(indent=1), encoding="utf-8")
        files.sync_tree(folder)
        if (out / "model" / card.CARD).is_file():  # that of an earlier stop
            (out / "model").replace(Path(scratch, "earlier"))
        folder.replace(out / "model")


def holds_model(out: Path, summary: Summary) -> bool:
    if summary.model_hash is None:
        return True  # the sites keep it
    folder = out / "model"
    return (folder / card.CARD).is_file() and card.read_card(folder).hash == summary.model_hash


def modelled(party: Party, publication: Publication) -> list[str]:
    """The vertical sites that have a part in the published model."""
    holdings = party.index.holdings
    return [
        s for s in publication.weights if holdings[s].has_features and s in publication.standing
    ]


def joint_hash(party: Party, publication: Publication) -> str | None:
    if not party.federation.share_models:
        return None
    parts = {}
    for site in modelled(party, publication):
        vector = _vector(party, rounds.counted_upload(party, site, publication.standing[site]))
        parts[site] = card.vector_hash(vector), publication.weights[site]
    return card.model_hash(parts)


def pieces(party: Party, publication: Publication) -> Iterator[Piece]:
    federation = party.federation
    if federation.mode != "vertical":
        letter, layout = model_letter(party.box, publication.best_round), party.layout
        vector = letter.vector("model", layout.dtype, layout.length)
        yield Piece(None, federation.model, party.features, vector)
        return
    for site in modelled(party, publication):
        if party.name == site or (party.name == COORDINATOR and federation.share_models):
            upload = party.box.read(Address(site, "train", publication.standing[site]), Upload)
            spec, features = _own(party) if party.name == site else _shared(party, site)
            yield Piece(site, spec, features, _vector(party, upload), publication.weights[site])


def _own(party: Party) -> tuple[Model, Features]:
    from fedloom.parties.registration import registered_features

    return party.federation.model_of(party.name), registered_features(party)


def _shared(party: Party, site: str) -> tuple[Model, Features]:
    letter = party.box.read(Address(site, "register"), Registration)
    shared, listed = letter.message.model, party.federation.model_of(site)
    if shared is None:
        raise letter.malformed("it lacks the model that share_models asks for")
    features = (party.starting_part(site) or shared).features
    if shared.type != "custom":
        return Model.model_validate({"type": shared.type, "hidden": shared.hidden}), features
    if listed.type != "custom":
        raise InputError(
            f"Site '{site}' has a model with its own code. To register the joint model, the "
            "coordinator needs that code too, named as this site's model in its copy of the file."
        )
    return listed, features


def _vector(party: Party, upload: Letter[Upload]) -> NDArray[Any]:
    return upload.vector("model", party.federation.precision, upload.message.length)


def _save(party: Party, piece: Piece, folder: Path) -> card.Part:
    from fedloom.models.torch import saving
    from fedloom.parties import networks, reading  # need torch

    if piece.site is None:
        network = networks.global_shell(party)
    else:
        target = party.index.target
        network = networks.vertical_part(party, piece.site, piece.spec, piece.features, target)
    if network.layout.length != len(piece.vector):
        raise InputError(f"The model of site '{piece.site}' is not the one that this file names.")
    own_site = None if party.name == COORDINATOR else party.name
    request = reading.request(party.federation, piece.site or own_site)
    return saving.save_part(
        folder,
        piece.site or card.GLOBAL,
        network,
        piece.vector,
        spec=piece.spec,
        code_from=party.federation.folder,
        features=piece.features,
        columns=tuple(request.columns),
        reading=request.format,
        weight=piece.weight,
    )
