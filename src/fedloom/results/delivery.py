"""Writes a party's results to its output folder, from the exchange and its own code."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

from fedloom import files, modes
from fedloom.exchange import history
from fedloom.exchange.messages import Publication
from fedloom.models import card
from fedloom.modes import families
from fedloom.modes.vertical import hidden
from fedloom.names import COORDINATOR, payload_for, segment
from fedloom.parties import reading
from fedloom.parties.party import Party
from fedloom.parties.pieces import Piece, modelled
from fedloom.protocol import Step
from fedloom.summary import Summary


def summary_of(party: Party, round: int) -> Summary:
    first = party.from_coordinator(Step.PUBLISH, round, Publication)
    letter = history.publication(party.box, round) or first
    if party.name == COORDINATOR:
        return letter.attached("summary", Summary)
    own = letter.attached(payload_for(party.name, "summary"), Summary)
    if not letter.has("common"):
        return own
    common = letter.attached("common", Summary)
    shared = {key: getattr(own, key) or getattr(common, key) for key in ("appraisals", "columns")}
    return own.model_copy(update={"sites": common.sites | own.sites, **shared})


def save_summary(summary: Summary, out: Path) -> None:
    with files.saving_results(out):
        files.write_text(out / "summary.json", summary.model_dump_json(indent=2) + "\n")


def save_at_site(party: Party, round: int, out: Path) -> Summary:
    save_model(party, round, out)
    save_own_copy(party, round, out)
    summary, letter = (
        summary_of(party, round),
        party.from_coordinator(Step.PUBLISH, round, Publication),
    )
    save_summary(summary, out)
    from fedloom.tracking import report

    settings = history.settings(party.opening, party.index, letter.message.settings)
    with files.saving_results(out):
        page = report.for_site(party.name, summary, settings, letter.at)
        files.write_text(out / report.REPORT, page)
    return summary


def save_model(party: Party, round: int, out: Path) -> None:
    """Leaves `out/model`, unless this party gets no part of the model."""
    publication = party.from_coordinator(Step.PUBLISH, round, Publication).message
    _save_folder(
        party, round, publication, modes.assembly(party.federation).pieces(party, publication), out
    )


def save_own_copy(party: Party, round: int, out: Path) -> None:
    """A site's own model, where it has one, as a folder that MLflow can serve too."""
    if not party.federation.has_site_copies:
        return
    from fedloom.modes import personalising
    from fedloom.tracking import packaging

    publication = party.from_coordinator(Step.PUBLISH, round, Publication).message
    own = out / card.SITES / segment(party.name)
    _save_folder(
        party, round, publication, [personalising.piece(party, round, publication.best_round)], own
    )
    with files.saving_results(out):
        packaging.package(own / "model")


def _save_folder(
    party: Party, round: int, publication: Publication, pieces: Iterable[Piece], out: Path
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with (
        files.saving_results(out),
        tempfile.TemporaryDirectory(dir=out, prefix=".draft-") as scratch,
    ):
        folder = Path(scratch, "model")
        folder.mkdir()
        parts = {piece.site or card.GLOBAL: _save(party, piece, folder) for piece in pieces}
        if not parts:
            return
        federation = party.federation
        model = card.ModelCard(
            name=federation.name,
            mode=federation.mode,
            id=federation.id,
            label=federation.label,
            target=party.index.target,
            threshold=summary_of(party, round).cut if federation.threshold.is_set else None,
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


def _save(party: Party, piece: Piece, folder: Path) -> card.Part:
    own_site = None if party.name == COORDINATOR else party.name
    request = reading.request(party.federation, piece.site or own_site)
    if piece.role:
        return hidden.save(party, piece, folder, request)
    return families.learner(party.index.family).save(party, piece, folder, request)
