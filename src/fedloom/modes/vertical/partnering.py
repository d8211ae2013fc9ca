"""A site without labels answers each ask with a few scores for each ID that the lead has too."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import InputError
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Payloads
from fedloom.exchange.messages import Scored, Turn, Upload
from fedloom.methods import asking, ridge
from fedloom.models.joint import lead, loading
from fedloom.modes.vertical import hidden, products
from fedloom.names import party_title
from fedloom.parties.labelled import labelled
from fedloom.parties.party import Party, remembered

Array = NDArray[Any]


def train(party: Party, turn: Turn, draft: Draft) -> Upload:
    """After round 0, this only says that the site is there."""
    rows = _training_rows(party)
    if turn.round:
        return Upload(held_out=None, size=len(rows))
    if len(rows) < limits.MIN_ROWS:
        raise InputError(
            f"{party_title(party.name)} shares {len(rows)} IDs to train on with the label holder "
            f"'{party.index.lead}', and needs {limits.MIN_ROWS}. Check that both spell "
            f"'{party.federation.id}' alike: leading zeros, prefixes and letter case count."
        )
    inputs = hidden.encoded(party).inputs
    hidden.describe(party, draft)
    _attach(party, draft, np.zeros((inputs.shape[1] + 1, 0)))
    width = products.send_basis(party, draft, _whitening(party), inputs[rows]).width
    return Upload(held_out=None, size=len(rows), length=width)


def answer(party: Party, round: int, passed: Payloads, draft: Draft) -> None:
    earlier = loading.of_vector("partner", hidden.partner_vector(party, party.name, round))
    weights = _whitening(party).weights(products.received(party, round, passed), earlier)
    _attach(party, draft, weights)
    scores = ridge.scores(hidden.encoded(party).inputs, weights[:, earlier.shape[1] :])
    holder = party.index.lead or ""
    shared = scores[hidden.common_rows(party, holder)].astype(np.float32)
    draft.attach_vector("scores", [holder], shared)


def evaluate(party: Party, turn: Turn) -> Scored:
    return Scored(held_out=None)


def alone(party: Party, rounds: int) -> None:
    return None


def _attach(party: Party, draft: Draft, weights: Array) -> None:
    draft.attach_vector("model", hidden.model_readers(party), lead.packed({"weights": weights}))


@remembered
def _training_rows(party: Party) -> Array:
    rows = hidden.common_rows(party, party.index.lead or "")
    return rows[labelled(party).trains[rows]]


@remembered
def _whitening(party: Party) -> asking.Whitening:
    return asking.Whitening.of(hidden.encoded(party).inputs[_training_rows(party)])
