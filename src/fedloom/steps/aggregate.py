"""Global model aggregation, a slice at a time, so that memory does not grow with the sites."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.errors import FedloomError
from fedloom.exchange.history import model_letter
from fedloom.exchange.letter import SLICE
from fedloom.exchange.messages import Global
from fedloom.methods import drift
from fedloom.methods.metrics import Metrics
from fedloom.modes.global_model.aggregating import RULES, Updates
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.AGGREGATE, round):
        return
    draft = party.box.draft(Step.AGGREGATE, round)
    layout, previous = party.layout, model_letter(party.box, round - 1)
    shares = {s: share for s, share in rounds.weights(party, round).shares.items() if share.weight}
    letters = list(rounds.counted_uploads(party, round, shares).values())
    updates = Updates(party, round, draft, letters, list(shares.values()))
    digest = hashlib.sha256()
    whole = None if party.federation.test is None else np.empty(layout.length, layout.dtype)

    def slices() -> Iterator[NDArray[Any]]:
        for index, step in enumerate(RULES[party.federation.aggregation.type](updates)):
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
        _attach_drifts(updates)
    test = {} if whole is None else _test(party, whole)
    draft.commit(Global(hash=digest.hexdigest(), test=test), party.sites)


def _attach_drifts(updates: Updates) -> None:
    party, round = updates.party, updates.round
    layout, recipe = party.layout, party.federation.recipe
    last = party.from_coordinator(Step.AGGREGATE, round - 1, Global) if round > 1 else None
    drifts = {
        site: last.vector(payload_for(site, "drift"), layout.dtype, layout.trained)
        if last
        else np.zeros(layout.trained, layout.dtype)
        for site in party.sites
    }
    applied, weights = {}, {}
    for letter, share in zip(updates.letters, updates.shares, strict=True):
        site = letter.address.sender
        plan = recipe.schedule(party.index.holdings[site].training_rows, round)
        update = letter.vector("update", layout.dtype, layout.length)[: layout.trained]
        applied[site] = update * (-share.scale / plan.reach(recipe.sgd_rate, recipe.momentum or 0))
        weights[site] = share.weight
    for site, vector in drift.next_drifts(drifts, applied, weights).items():
        updates.draft.attach_vector(payload_for(site, "drift"), [site, COORDINATOR], vector)


def _test(party: Party, vector: NDArray[Any]) -> Metrics:
    from fedloom.parties import central_test, networks  # need torch

    network = networks.global_shell(party)
    network.load(vector)
    return central_test.score(party, network, party.features, party.index.target)
