"""Global model aggregation, a slice at a time, so that memory does not grow with the sites."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.errors import FedloomError
from fedloom.exchange.history import model_letter
from fedloom.exchange.letter import SLICE
from fedloom.exchange.messages import Global, Turn
from fedloom.methods import drift
from fedloom.modes.global_model.aggregating import RULES
from fedloom.parties import attendance, rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.AGGREGATE, round):
        return
    turn = party.turn()
    try:
        if turn.round == round:
            _aggregate(party, turn)
    except attendance.LostError as error:
        attendance.void(party, turn, error)


def _aggregate(party: Party, turn: Turn) -> None:
    round = turn.round
    draft = party.box.draft(Step.AGGREGATE, round)
    layout, previous = party.layout, model_letter(party.box, round - 1)
    digest = hashlib.sha256()
    whole = None if party.federation.test is None else np.empty(layout.length, layout.dtype)

    def slices() -> Iterator[NDArray[Any]]:
        for index, step in enumerate(RULES[party.federation.aggregation.type](party, turn, draft)):
            values = previous.slice("model", layout.dtype, layout.length, index * SLICE)
            values += step
            if not np.isfinite(values).all():
                raise FedloomError(f"Round {round} would give a model with NaN or infinity.")
            digest.update(values.data)
            if whole is not None:
                whole[index * SLICE : (index + 1) * SLICE] = values
            yield values

    draft.attach_slices("model", party.federation.members, slices())
    if party.federation.recipe.correct_drift:
        draft.attach_vector(
            "drift-kept", party.sites, np.array([_keeps_drifts(party, round)], np.uint8)
        )
    test = {} if whole is None else _test(party, whole)
    draft.commit(Global(hash=digest.hexdigest(), **test), party.sites)


def _keeps_drifts(party: Party, round: int) -> bool:
    if round == 1:
        return False
    before, now = (rounds.weights(party, number).shares.items() for number in (round - 1, round))
    return drift.still_cancel(
        {site: share.weight for site, share in before},
        {site: share.weight * share.scale for site, share in now},
    )


def _test(party: Party, vector: NDArray[Any]) -> dict[str, Any]:
    from fedloom.parties import central_test, networks  # need torch

    network = networks.global_shell(party)
    network.load(vector)
    return central_test.score(party, network, party.features, party.index.target)
