"""A site opens the scores that it asked for, and joins them with its own."""

import logging
from collections.abc import Sequence

import numpy as np

from fedloom.data.tables import TableRows
from fedloom.errors import InputError
from fedloom.exchange.messages import Collected, Offer, Reply
from fedloom.methods import lookup
from fedloom.methods.metrics import Array
from fedloom.methods.mixing import Partial
from fedloom.models import predictor
from fedloom.models.joint.table import JointScore, OwnColumns
from fedloom.models.reasons import effects
from fedloom.modes.vertical.batches import Batch
from fedloom.names import COORDINATOR, listed, payload_for
from fedloom.parties.pieces import Piece
from fedloom.protocol import Step
from fedloom.results import delivery

log = logging.getLogger("fedloom")


def run(batch: Batch, answered: Sequence[str]) -> JointScore:
    """A batch that is scored again goes without the same sites as the first time."""
    desk, party = batch.desk, batch.desk.party
    address = desk.address(party.name, Step.COLLECT, batch.name)
    earlier = party.box.find(address, Collected)
    found = {s: _found(batch, s) for s in (earlier.message.answered if earlier else answered)}
    silent = [site for site, given in found.items() if not given.present.any()]
    # The lead has a model for that case. Any other site's part is poor by itself.
    unmatched = bool(found) and len(silent) == len(found) and party.name != party.index.lead
    if earlier is None:
        message = Collected(
            batch=batch.name, rows=len(batch.rows), answered=tuple(found), unmatched=unmatched
        )
        desk.draft(Step.COLLECT, batch.name).commit(message, [COORDINATOR])
    party.box.store.delete(batch.bell)
    if party.box.has(query := desk.address(party.name, Step.QUERY, batch.name)):
        party.box.payloads(query).discard("points")
    if unmatched:
        raise no_match(batch.name, party.name, party.federation.id)
    if silent:
        log.warning("None of these IDs is at %s: every score lacks that part.", listed(silent))
    return _joined(batch, found)


def no_match(batch: str, site: str, id: str | None) -> InputError:
    return InputError(
        f"In batch '{batch}', no other site has scored any ID of '{site}'. Check that all spell "
        f"'{id}' alike: leading zeros, prefixes and letter case count. Then score again, under a "
        "new batch name."
    )


def _found(batch: Batch, site: str) -> Partial:
    desk, box = batch.desk, batch.desk.party.box
    reply = box.read(desk.address(site, payload_for(box.owner, Step.SCORE), batch.name), Reply)
    if desk.tables.get(site, ("",))[0] != (table := reply.message.table):
        offer = box.read(desk.address(site, Step.OFFER, table), Offer)
        rows, width = offer.message.rows, offer.message.width
        mixes = desk.model.mix.of_scores if site in desk.party.index.partners else None
        wanted = (
            desk.party.index.target.outputs if mixes is None else len(mixes.get(site, [0] * width))
        )
        if width != wanted or not rows:
            raise offer.malformed(f"it has {width} scores for each of {rows:,} IDs, not {wanted}")
        words = offer.vector("table", np.uint64, rows * (2 + width))
        desk.tables[site] = table, lookup.entries_of(words, width)
    points = reply.vector("points", np.uint64, 4 * len(batch.rows)).reshape(-1, 4)
    try:
        found = lookup.found(batch.blinder, points, desk.tables[site][1])
    except ValueError:
        raise reply.malformed("its points are not those of IDs") from None
    if not np.isfinite(found.scores).all():
        raise reply.malformed("its scores hold NaN or infinity")
    return found


def _joined(batch: Batch, found: dict[str, Partial]) -> JointScore:
    desk, party, rows = batch.desk, batch.desk.party, batch.rows
    routed = {site: given for site, given in found.items() if site not in party.index.partners}
    cut = delivery.summary_of(party, desk.round).cut
    joint = JointScore(party.index.target, cut, len(rows), desk.publication.weights, routed)
    piece, places = desk.piece, np.arange(len(rows))
    if piece and piece.role == "lead":
        predictor.warn_of(rows, piece.features)
        elsewhere = batch.sources != desk.sources(party.name)
        joint.add_lead(party.name, desk.model, rows, piece.features, places, found, elsewhere)
    elif piece and not piece.role:
        joint.scores[party.name] = Partial.placed(batch.own_scores(), places, len(rows))
        joint.columns = _columns(batch, piece)
    return joint


def _columns(batch: Batch, piece: Piece) -> OwnColumns | None:
    rows, spec, target = batch.rows, piece.spec, batch.desk.party.index.target
    if not (effects.are_known(spec.type, piece.features, target) and isinstance(rows, TableRows)):
        return None
    of_rows = effects.of(spec.type, spec.hidden, piece.features, piece.vector, target.outputs)
    paired = rows.paired(piece.features)

    def along(some: Array, directions: Array) -> Array:
        found = of_rows([(column, cells.take(some)) for column, cells in paired])
        return (found * directions[:, None]).sum(axis=2)  # type: ignore[no-any-return]

    return OwnColumns(piece.site or "", piece.features, np.arange(len(rows)), along)
