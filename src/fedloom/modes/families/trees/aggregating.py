"""The coordinator grows the trees by one level, from the sum of the sites' histograms."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.config.federation import Federation
from fedloom.data.schema import Features
from fedloom.exchange.draft import Draft
from fedloom.exchange.history import model_letter
from fedloom.exchange.messages import Global, Index, Turn
from fedloom.methods.weighting.sketch import SKETCH_SIZE
from fedloom.models import card
from fedloom.models.trees import growing, line, settings, storing
from fedloom.models.trees.bins import Bins
from fedloom.models.trees.forest import quantised
from fedloom.modes import summing
from fedloom.parties import attendance, rounds
from fedloom.parties.party import Party, remembered


def update_length(party: Party, round: int) -> int:
    return SKETCH_SIZE + growing.answer_length(booster(party, round - 1), rules(party), round)


def step_rate(party: Party) -> float:
    return growing.step_rate(rules(party))


def vector(party: Party, round: int) -> NDArray[Any]:
    return model_letter(party.box, round).vector("model", np.uint8)


@remembered
def rules(party: Party) -> growing.Rules:
    latest = booster(party, party.turn().rounds_done)
    return rules_of(party.federation, party.index, latest.forest.bins)


def rules_of(federation: Federation, index: Index, bins: Bins) -> growing.Rules:
    """With no held-out rows to blend it by, or under constraints, there is no linear part."""
    features = index.features or Features()
    found = settings.rules(federation.model, features, index.target, federation.seed)
    scored = any(site.held_out_rows >= limits.MIN_ROWS for site in index.holdings.values())
    if found.monotone.any() or not scored:
        return found
    return replace(found, line=line.of(features.columns, bins, len(index.target.classes)))


def booster(party: Party, round: int) -> growing.Booster:
    """Only the latest round's is kept in the exchange."""
    known = _latest(party)
    if round not in known:
        growth = model_letter(party.box, round).arrays("growth")
        known.clear()
        known[round] = storing.booster_of(storing.forest_of(vector(party, round)), growth)
    return known[round]


def aggregate(party: Party, turn: Turn, draft: Draft) -> Global:
    before = booster(party, turn.round - 1)
    mean = np.concatenate(list(summing.of(party.federation).mean(party, turn)))[SKETCH_SIZE:]
    # The rows of the most trusted site count once each. Rounding undoes that of the mean, so with
    # `weighting: size` these are the very bits that one site with all rows would have summed.
    shares, uploads = (
        rounds.weights(party, turn.round).shares,
        rounds.counted_uploads(party, turn.round),
    )
    per_row = max(shares[s].weight * shares[s].scale / x.message.size for s, x in uploads.items())
    total = mean / per_row
    total[: before.probe.length] = quantised(total[: before.probe.length])
    gradients, hessians, counts = before.probe.parts(total)[1]
    gradients *= counts > 0  # noise alone
    np.clip(hessians * (counts > 0), 0, None, out=hessians)
    rows = sum(holding.training_rows for holding in party.index.holdings.values())
    if not 0 <= counts.min(initial=0) <= counts.max(initial=0) <= rows:
        raise attendance.LostError(
            {},
            f"In round {turn.round}, the sum of the histograms counts rows that the sites do not "
            "have. A site has a fault, and the sum cannot tell which. A resume tries again.",
        )
    grown = growing.grow(before, total, rules(party), turn.round)
    hash = attach(party, draft, grown)
    if party.federation.test is None:
        return Global(hash=hash)
    from fedloom.modes.families.trees import learning  # reads tables

    return learning.tested(party, party.index, hash, turn.round, grown)


def attach(party: Party, draft: Draft, state: growing.Booster) -> str:
    """Returns the model's hash."""
    model = storing.vector_of(state.forest)
    draft.attach_vector("model", party.federation.members, model)
    draft.attach_arrays("growth", party.federation.members, storing.growth_of(state))
    return card.vector_hash(model)


@remembered
def _latest(party: Party) -> dict[int, growing.Booster]:
    return {}
