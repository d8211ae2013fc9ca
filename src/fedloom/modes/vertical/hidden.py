"""What the lead and a partner both need: their inputs, their common rows, and the answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.config.learning import Model
from fedloom.data.rows import Request
from fedloom.data.schema import Features
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Layout, Publication, Routing, SharedModel
from fedloom.methods import routing
from fedloom.models import card
from fedloom.names import COORDINATOR
from fedloom.parties import roles
from fedloom.parties.labelled import holders, labelled, rows_to_encode
from fedloom.parties.party import Party, remembered
from fedloom.parties.pieces import Piece
from fedloom.parties.registration import channel, registered_features
from fedloom.protocol import Step

Array = NDArray[Any]

_USUAL_INPUTS = 512  # a wider table gets fewer knots
_LEAST_KNOTS = 3  # the outer two lie at the ends, so with fewer nothing bends
_LAYOUT = Layout(parameters=(), buffers=(), dtype="float64", frozen="")


@dataclass(frozen=True, eq=False)
class Encoded:
    features: Features
    inputs: Array  # of all rows


@remembered
def encoded(party: Party) -> Encoded:
    from fedloom.models import additive  # these two read tables, which the coordinator need not
    from fedloom.models.joint import loading

    features, trains = registered_features(party), labelled(party).trains
    roles.check_size(party.name, features, party.index.target.outputs)
    rows, numbers = rows_to_encode(party), sum(c.kind != "category" for c in features.columns)
    if party.has_done(Step.TRAIN):
        features = _described(party, party.name).features
    elif numbers and roles.model_type(party.federation, party.name) != "linear":
        most = max(_USUAL_INPUTS // numbers - 1, _LEAST_KNOTS)
        fits = roles.inputs_without_knots(features) + most * numbers <= limits.MAX_HIDDEN_INPUTS
        features = additive.with_local_knots(features, rows, trains, most * fits)
    return Encoded(features, loading.inputs(rows, features))


def describe(party: Party, draft: Draft) -> None:
    kind = roles.model_type(party.federation, party.name)
    kind = "additive" if kind == "trees" and party.name != party.index.lead else kind
    model = SharedModel(features=encoded(party).features, type=kind, hidden=())
    draft.attach_message("columns", model_readers(party), model)


def model_readers(party: Party) -> list[str]:
    return [party.name, COORDINATOR] if party.federation.share_models else [party.name]


def common_rows(party: Party, other: str) -> Array:
    """Those of its own that the other site has too, in an order that both know."""
    own = channel(party)
    rows = own.order[routing.sorting_order(own.names)]
    return rows[routing.flagged(holders(party), party.sites.index(other))[rows]]


def answers(party: Party, before: int) -> dict[str, tuple[int, ...]]:
    """For each partner, the earlier rounds in which its answer counted."""
    return party.from_coordinator(Step.ROUTE, before - 1, Routing).message.answers


def partner_vector(party: Party, site: str, before: int) -> NDArray[np.uint8]:
    rounds = answers(party, before).get(site)
    address = Address(site, Step.ANSWER, rounds[-1]) if rounds else Address(site, Step.TRAIN)
    return party.box.payloads(address).vector("model", np.uint8)


def piece(party: Party, site: str, publication: Publication) -> Piece:
    lead, model = party.index.lead or "", _described(party, site)
    round = publication.standing[lead]
    if site == lead:
        vector = party.box.payloads(Address(site, Step.TRAIN, round)).vector("model", np.uint8)
    else:
        vector = partner_vector(party, site, round)
    spec, role = Model.model_validate(model.type), "lead" if site == lead else "partner"
    return Piece(site, spec, model.features, vector, publication.weights[site], role)


def save(party: Party, piece: Piece, folder: Path, request: Request) -> card.Part:
    card.weights_file(folder, piece.site or "").write_bytes(piece.vector.data)
    return card.Part.model_validate(
        {
            "features": piece.features,
            "type": piece.spec.type,
            "role": piece.role,
            "layout": _LAYOUT,
            "hash": card.vector_hash(piece.vector),
            "weight": piece.weight,
            "columns": request.columns,
            "reading": request.format.of_the_data,
        }
    )


def _described(party: Party, site: str) -> SharedModel:
    return party.box.payloads(Address(site, Step.TRAIN)).attached("columns", SharedModel)
