"""The coordinator applies the round's joint change to the global model."""

import hashlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.errors import FedloomError
from fedloom.exchange.draft import Draft
from fedloom.exchange.history import model_letter
from fedloom.exchange.letter import SLICE
from fedloom.exchange.messages import Global, Turn
from fedloom.methods import drift
from fedloom.modes import summing
from fedloom.modes.families.networks import solving
from fedloom.modes.families.networks.joining import Joining, Slices
from fedloom.modes.summing import plain
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.party import Party


def update_length(party: Party, round: int) -> int:
    newton = solving.method(party)
    return party.layout.length if newton is None else newton.length


def step_rate(party: Party) -> float | None:
    return newton.rate if (newton := solving.method(party)) else None


def vector(party: Party, round: int) -> NDArray[Any]:
    return model_letter(party.box, round).vector("model", party.layout.dtype, party.layout.length)


def aggregate(party: Party, turn: Turn, draft: Draft) -> Global:
    """A slice at a time, so that memory does not grow with the sites."""
    round = turn.round
    layout, previous = party.layout, model_letter(party.box, round - 1)
    digest, shares = hashlib.sha256(), rounds.weights(party, round).shares
    joining = Joining(
        party.federation.aggregation,
        party.federation.folder,
        round,
        layout,
        shares={site: share for site, share in shares.items() if share.weight},
        model=partial(vector, party, round - 1),
        mean=partial(_mean, party, turn, draft),
        updates=partial(plain.updates, party, round),
        memory=previous.arrays("memory") if previous.has("memory") else {},
    )
    whole = None if party.federation.test is None else np.empty(layout.length, layout.dtype)

    def slices() -> Iterator[NDArray[Any]]:
        for index, step in enumerate(joining.change()):
            values = previous.slice("model", layout.dtype, layout.length, index * SLICE)
            values += step
            if not np.isfinite(values).all():
                raise FedloomError(f"Round {round} would give a model with NaN or infinity.")
            digest.update(values.data)
            if whole is not None:
                whole[index * SLICE : (index + 1) * SLICE] = values
            yield values

    draft.attach_slices("model", party.federation.members, slices())
    if joining.memory:
        draft.attach_arrays("memory", [COORDINATOR], joining.memory)
    if party.federation.recipe.correct_drift:
        draft.attach_vector(
            "drift-kept", party.sites, np.array([_keeps_drifts(party, round)], np.uint8)
        )
    if whole is None:
        return Global(hash=digest.hexdigest())
    from fedloom.modes.families.networks import learning  # these need torch
    from fedloom.parties import networks

    network = networks.global_shell(party)
    network.load(whole)
    return learning.tested(party, digest.hexdigest(), network, party.features, party.index.target)


def _keeps_drifts(party: Party, round: int) -> bool:
    if round == 1:
        return False
    before, now = (rounds.weights(party, number).shares.items() for number in (round - 1, round))
    return drift.still_cancel(
        {site: share.weight for site, share in before},
        {site: share.weight * share.scale for site, share in now},
    )


def _mean(party: Party, turn: Turn, draft: Draft) -> Slices:
    slices, layout = summing.of(party.federation).mean(party, turn), party.layout
    if (newton := solving.method(party)) is None:
        return slices
    shares, uploads = (
        rounds.weights(party, turn.round).shares,
        rounds.counted_uploads(party, turn.round),
    )
    change, directions = newton.step(
        np.concatenate(list(slices)),
        max(1, sum(x.message.size * shares[site].trust for site, x in uploads.items())),
        model_letter(party.box, turn.round - 1).vector("model", layout.dtype, layout.length),
        solving.directions(party, newton, turn.round - 1),
        turn.round,
    )
    draft.attach_vector("directions", party.federation.members, directions)
    return iter([change])  # such a model is shorter than a slice
