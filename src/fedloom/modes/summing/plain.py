"""The coordinator reads each site's own numbers, and adds them up itself."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.concurrency import overlapped
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import SLICE, Letter
from fedloom.exchange.messages import (
    Evaluation,
    Registration,
    RoundWeights,
    Scored,
    SiteCounts,
    Turn,
    Upload,
)
from fedloom.methods import metrics, weighting
from fedloom.methods.weighting.evidence import Arrays
from fedloom.models.trees.bins import SURVEY_LENGTH
from fedloom.modes import families
from fedloom.modes.agreeing import agree, holdings
from fedloom.modes.families.networks.joining import mean_of
from fedloom.modes.global_model import checks
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.parties.start import Agreed
from fedloom.protocol import Step


def send_statistics(
    party: Party, draft: Draft, message: Registration, surveys: Arrays
) -> Registration:
    if surveys:
        draft.attach_arrays("surveys", [COORDINATOR], surveys)
    return message


def send_update(
    party: Party, draft: Draft, turn: Turn, upload: Upload, update: NDArray[Any], evidence: Arrays
) -> Upload:
    checks.norm_of(update, party.layout.trained)  # an upload is final, and a failure is not
    draft.attach_arrays("evidence", [COORDINATOR], evidence)
    draft.attach_vector("update", [COORDINATOR], update)
    return upload


def send_evaluation(party: Party, turn: Turn, evaluation: Evaluation) -> Evaluation:
    return evaluation


def agreed(
    party: Party, draft: Draft, registrations: Mapping[str, Registration]
) -> tuple[Agreed, dict[str, SiteCounts]]:
    return agree(party.federation, registrations), holdings(registrations)


def surveys(party: Party) -> Arrays:
    total: dict[str, NDArray[Any]] = {}
    for site in party.sites:
        letter = party.box.payloads(Address(site, Step.REGISTER))
        for key, own in (letter.arrays("surveys") if letter.has("surveys") else {}).items():
            if own.dtype != np.uint32 or own.shape != (SURVEY_LENGTH,):
                raise letter.malformed("a column's survey has the wrong size")
            total[key] = total.get(key, 0) + own
    return total


def rated(party: Party, letter: Letter[Upload]) -> weighting.SiteRound:
    layout, sketch = party.layout, checks.sketch(party)
    length = families.update_length(party, letter.address.round)
    update, square = np.zeros(sketch.size), 0.0
    for start in range(0, length, SLICE):
        values = letter.slice("update", layout.dtype, length, start)
        square += checks.norm_of(values, trained := max(0, layout.trained - start)) ** 2
        if trained:
            update += sketch.project(values[:trained], start)
    evidence = checks.evidence(party, letter, "evidence", sketch.size)
    return weighting.SiteRound(letter.message.size, update, math.sqrt(square), evidence)


def call(
    party: Party,
    draft: Draft,
    turn: Turn,
    weights: RoundWeights,
    uploads: Mapping[str, Letter[Upload]],
) -> RoundWeights:
    return weights


def mean(party: Party, turn: Turn) -> Iterator[NDArray[Any]]:
    shares = {s: x for s, x in rounds.weights(party, turn.round).shares.items() if x.weight}
    return mean_of(updates(party, turn.round, list(shares)), list(shares.values()))


def updates(party: Party, round: int, sites: list[str]) -> Iterator[Iterator[NDArray[Any]]]:
    """For each slice, that of each site."""
    letters = rounds.counted_uploads(party, round, sites).values()
    dtype, length = party.layout.dtype, families.update_length(party, round)

    def at(start: int) -> Iterator[NDArray[Any]]:
        return overlapped(lambda letter: letter.slice("update", dtype, length, start), letters)

    return map(at, range(0, length, SLICE))


def held_out(
    party: Party, round: int, scores: Mapping[str, Scored], trust: Mapping[str, float]
) -> metrics.Tally | None:
    return metrics.pooled((s.held_out, trust.get(k, 0)) for k, s in scores.items() if s.held_out)
