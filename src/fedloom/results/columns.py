"""The columns that matter to the published model, as far as the coordinator has its parts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from fedloom import modes
from fedloom.exchange.messages import Publication
from fedloom.methods.decisions import Cut
from fedloom.parties.party import Party
from fedloom.parties.pieces import Piece
from fedloom.summary import ColumnEffect

if TYPE_CHECKING:
    from fedloom.models.reasons.effects import Effects

_MOST_COLUMNS = 30


def of_model(party: Party, publication: Publication, cut: Cut) -> tuple[ColumnEffect, ...]:
    target, features = party.index.target, party.index.features
    if party.federation.fold or target.shaped or (features is not None and not features.columns):
        return ()
    from fedloom.models.reasons import shapes  # arrays need no libraries for tables

    pieces, found = list(modes.assembly(party.federation).pieces(party, publication)), []
    weights = {piece.site: piece.weight for piece in pieces if piece.role != "partner"}
    for piece in pieces:
        if len(piece.features.columns) * target.outputs > shapes.MAX_EFFECTS:
            return ()
        if not piece.features.columns or (effects := _effects(party, piece, pieces)) is None:
            continue
        share = weights.get(piece.site, weights.get(party.index.lead, 0)) / sum(weights.values())
        scale = share * target.deviation * (1 if cut.positive else -1)
        for column in shapes.of_columns(effects, piece.features, target, scale, _MOST_COLUMNS):
            name = f"{piece.site}.{column.name}" if piece.site else column.name
            found.append(column.model_copy(update={"name": name, "site": piece.site}))
    return tuple(sorted(found, key=lambda column: -column.importance)[:_MOST_COLUMNS])


def _effects(party: Party, piece: Piece, pieces: Sequence[Piece]) -> Effects | None:
    from fedloom.models.reasons import effects

    target, kind = party.index.target, "trees" if party.index.family == "trees" else piece.spec.type
    if piece.role:
        from fedloom.models.reasons import joint

        [lead] = (other for other in pieces if other.role == "lead")
        if piece is lead:
            return joint.of_lead(piece.vector, piece.features)
        return joint.of_partner(piece.site or "", piece.vector, piece.features, lead.vector)
    if not effects.are_known(kind, piece.features, target):
        return None
    return effects.of(kind, piece.spec.hidden, piece.features, piece.vector, target.outputs)
