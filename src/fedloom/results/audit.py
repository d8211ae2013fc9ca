"""Checks the chain of signed records, and that a model is the one that they describe."""

from collections.abc import Mapping
from pathlib import Path

from fedloom import limits, modes
from fedloom.config import hooks
from fedloom.errors import InputError, VerificationError
from fedloom.exchange import envelope
from fedloom.exchange.address import Address
from fedloom.exchange.history import History
from fedloom.exchange.messages import Publication
from fedloom.models import card
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.protocol import Post, Step
from fedloom.summary import Summary


def check_chain(party: Party) -> History:
    """Returns the history, of which every record and every commit that it names has held."""
    history = History.read(party.box)
    if history is None:
        raise VerificationError(f"There is no finished set-up in {party.box.store.address}.")
    _check_commits(party, history.index.commits, "the index")
    previous = party.index_letter.digest
    for round, entry in enumerate(history.entries, start=1):
        if entry.record.previous != previous:
            raise VerificationError(
                f"The record of round {round} follows {entry.record.previous[:12]}, but the one "
                f"before it is {previous[:12]}: history was rewritten."
            )
        _check_commits(party, entry.record.commits, f"the record of round {round}")
        previous = entry.hash
    done, turn = len(history.entries), party.turn()
    later = [n for step in (Post.RECORD, Step.PUBLISH) for n in party.box.rounds(COORDINATOR, step)]
    if (reached := max([turn.rounds_done, *later])) > done:
        raise VerificationError(
            f"The records end at round {done}, but the training reached round {reached}: "
            f"{Address(COORDINATOR, 'record', done + 1).path} is missing."
        )
    if history.summary is not None:
        publication = party.from_coordinator(Step.PUBLISH, done, Publication).message
        _check_commits(party, publication.commits, "the publication")
    return history


def check_not_rolled_back(history: History, tracked: tuple[int, str]) -> None:
    """`tracked` is the last round and record hash in MLflow, which the exchange cannot alter."""
    round, digest = tracked
    if round > len(history.entries):
        raise VerificationError(
            f"MLflow has round {round}, but the exchange ends at round {len(history.entries)}: "
            "it was rolled back."
        )
    if round and history.entries[round - 1].hash != digest:
        raise VerificationError(f"The record of round {round} is not the one that MLflow has.")


def check_model(party: Party, summary: Summary, folder: Path) -> None:
    try:
        model = card.read_card(folder)
        for name, part in model.parts.items():
            card.read_vector(folder, name, part)
    except InputError as error:
        raise VerificationError(str(error)) from None
    publication = party.from_coordinator(Step.PUBLISH, summary.rounds, Publication).message
    pieces = modes.assembly(party.federation).pieces(party, publication)
    signed = {piece.site or card.GLOBAL: piece for piece in pieces}
    matches = {
        "label": model.target == party.index.target,
        "threshold": model.threshold == summary.cut,
        "parts": model.parts.keys() == signed.keys(),
    }
    for name in model.parts.keys() & signed.keys():
        part, piece = model.parts[name], signed[name]
        matches[f"weights of '{name}'"] = (part.hash, part.weight) == (
            card.vector_hash(piece.vector),
            piece.weight,
        )
        matches[f"columns of '{name}'"] = part.features == piece.features
    if card.GLOBAL in model.parts and party.index.layout is not None:
        matches |= _global_matches(party, model.parts[card.GLOBAL], folder)
    if wrong := [what for what, holds in matches.items() if not holds]:
        raise VerificationError(
            f"The model in {folder} is not the published one: it differs in its {wrong[0]}."
        )


def _global_matches(party: Party, part: card.Part, folder: Path) -> dict[str, bool]:
    matches = {"layout": part.layout == party.layout}
    if part.layout.frozen:
        from fedloom.models.torch import saving  # needs torch

        matches["frozen weights"] = saving.frozen_hash_of(folder, card.GLOBAL) == part.layout.frozen
    signed = party.opening.job.get("model.factory")
    if part.factory:
        code = hooks.identity(part.factory, str(card.code_folder(folder, card.GLOBAL)))
        matches["code"] = code == signed
    else:
        matches["type"] = (part.type == "custom") == (signed is not None)
    return matches


def _check_commits(party: Party, hashes: Mapping[str, str], witness: str) -> None:
    store = party.box.store
    for path, expected in hashes.items():
        content = store.get(path, limits.MAX_COMMIT_BYTES)
        if content is None or envelope.digest(content) != expected:
            state = "is missing" if content is None else "was changed"
            raise VerificationError(
                f"The file {store.address}/{path}, which {witness} names, {state}."
            )
