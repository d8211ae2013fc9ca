"""The third way of summing. Each value that the coordinator reads, or its sum, has noise."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import SLICE, Letter
from fedloom.exchange.messages import (
    Call,
    Evaluation,
    Masked,
    NoisedTally,
    RoundWeights,
    Scored,
    Turn,
    Upload,
)
from fedloom.methods import weighting
from fedloom.methods.weighting.evidence import Arrays
from fedloom.modes import families
from fedloom.modes.families.private import aggregating
from fedloom.modes.global_model import checks
from fedloom.modes.private import shares, spending
from fedloom.modes.private.setup import agreed as agreed
from fedloom.modes.private.setup import align as align
from fedloom.modes.private.setup import mask_statistics as mask_statistics
from fedloom.modes.private.setup import send_statistics as send_statistics
from fedloom.parties import attendance, rounds
from fedloom.parties.party import Party
from fedloom.privacy import scores
from fedloom.privacy.budget import Purpose
from fedloom.protocol import Step

_LEAST_FACTOR = 1e-12  # a site with no weight still adds its share of the noise


def send_update(
    party: Party, draft: Draft, turn: Turn, upload: Upload, update: NDArray[Any], evidence: Arrays
) -> Upload:
    """Noise comes after the weights, or a small weight would take a site's share of it away."""
    checks.require_moderate(update, limits.MAX_ROWS, "update")
    draft.attach_vector("withheld", [party.name], update.astype(np.float64))
    if not evidence:
        return upload
    pairs = spending.noised(party, Purpose.RATINGS, evidence["pairs"], turn.round)
    return upload.model_copy(update={"pairs": tuple(pairs.round(4).tolist())})


def mask_update(party: Party, draft: Draft, turn: Turn, call: Call, digest: str) -> Masked:
    if (factor := call.factors[party.name]) > 1:
        raise VerificationError("it refuses a weight over 1, which its noise would not cover")
    sealed = party.box.payloads(Address(party.name, Step.TRAIN, turn.round))
    values = sealed.vector("withheld", np.float64) * factor
    if aggregating.solver(party):  # the steps of DP-SGD have had their noise
        part, context = shares.part(party, party.name, call.factors), repr(call.factors)
        values = spending.noised(party, Purpose.UPDATES, values, turn.round, part, context)
    shares.send(party, draft, "update", values, digest, call.factors)
    return Masked(call=digest)


def send_evaluation(party: Party, turn: Turn, evaluation: Evaluation) -> Evaluation:
    return evaluation


def surveys(party: Party) -> Arrays:
    """Knots were placed with the columns."""
    return {}


def rated(party: Party, letter: Letter[Upload]) -> weighting.SiteRound:
    budget = spending.budget(party)
    evidence = {"gradients": np.zeros((2, 1))}  # no site shows how it bears on another
    if budget.is_rated:
        if letter.message.pairs is None:
            raise letter.malformed("it lacks its evidence")
        read = scores.read_pairs(np.array(letter.message.pairs), budget.noise(Purpose.RATINGS))
        evidence |= dict(zip(("pairs", "doubts"), read, strict=True))
    return weighting.SiteRound(letter.message.size, np.zeros(1), 0.0, evidence)


def call(
    party: Party,
    draft: Draft,
    turn: Turn,
    weights: RoundWeights,
    uploads: Mapping[str, Letter[Upload]],
) -> RoundWeights:
    factors = {site: share.weight for site, share in weights.shares.items()}
    if aggregating.solver(party):  # sites send sums over their rows, in which each counts fully
        factors = {site: weight / uploads[site].message.size for site, weight in factors.items()}
        factors = {site: round(x / max(factors.values()), 6) for site, x in factors.items()}
    factors = {site: max(factor, _LEAST_FACTOR) for site, factor in factors.items()}
    made = Call(factors=factors, says={}, unit=1, rest_unit=1)
    draft.attach_message("call", party.federation.members, made)
    return weights.model_copy(update={"call": made, "influence": ()})


def total(party: Party, turn: Turn) -> tuple[NDArray[np.float64], Call]:
    weighed = rounds.weighed(party, turn.round)
    if (called := weighed.message.call) is None:
        raise weighed.malformed("it lacks the list of the sum")

    def inspect(letter: Letter[Masked]) -> None:
        if letter.message.call != weighed.digest:
            raise letter.malformed("it answers another list of sites")

    letters = attendance.take_masks(party, turn, called, inspect)
    found = shares.total(letters.values(), "update", families.update_length(party, turn.round))
    if np.abs(found).max() > limits.MAX_ROWS:
        raise attendance.LostError(
            {}, f"In round {turn.round}, the sites' masks do not cancel. A resume tries it again."
        )
    return found, called


def mean(party: Party, turn: Turn) -> Iterator[NDArray[Any]]:
    values = total(party, turn)[0].astype(party.layout.dtype)
    return (values[start : start + SLICE] for start in range(0, len(values), SLICE))


def held_out(
    party: Party, round: int, scored: Mapping[str, Scored], trust: Mapping[str, float]
) -> NoisedTally | None:
    parts = [
        (x.noised, trust[site])
        for site, x in scored.items()
        if x.noised and trust.get(site) and len(x.noised.values) == scores.length(party.classes)
    ]
    if not parts:
        return None
    values = np.sum([say * np.array(part.values) for part, say in parts], axis=0)
    return tally(party, values, math.hypot(*(say * part.noise for part, say in parts)))


def promise(party: Party) -> dict[str, Any]:
    """As fields of the summary."""
    federation, budget = party.federation, spending.budget(party)
    has_shares = federation.sums_securely and (aggregating.solver(party) or budget.surveyed)
    return {
        "epsilon": budget.epsilon,
        "delta": budget.delta,
        "unit": "person" if federation.uses_ids else "row",
        "against": "the coordinator together with any one other site"
        if has_shares and len(party.sites) > 2
        else "all other parties together",
    }


def tally(party: Party, values: NDArray[np.float64], noise: float) -> NoisedTally:
    return NoisedTally(
        figures=scores.figures(values, noise, party.classes, party.index.target.deviation),
        values=tuple(values.tolist()),
        noise=noise,
        over_constant=scores.over_constant(values, noise, party.classes),
    )
