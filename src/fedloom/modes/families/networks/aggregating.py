"""The ways of `aggregation`. Each yields the change of the global model, slice by slice."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.errors import FedloomError
from fedloom.exchange.draft import Draft
from fedloom.exchange.history import model_letter
from fedloom.exchange.letter import SLICE
from fedloom.exchange.messages import Global, Turn
from fedloom.methods import aggregation, drift
from fedloom.modes import summing
from fedloom.modes.families.networks import solving
from fedloom.modes.summing import plain
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step

Slices = Iterator[NDArray[Any]]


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


def _median(party: Party, turn: Turn, draft: Draft) -> Slices:
    return map(aggregation.median, _stacks(party, turn))


def _trimmed_mean(party: Party, turn: Turn, draft: Draft) -> Slices:
    share = party.federation.aggregation.share
    return (aggregation.trimmed_mean(stack, share) for stack in _stacks(party, turn))


def _multi_krum(party: Party, turn: Turn, draft: Draft) -> Slices:
    sites = list(_scales(party, turn))
    distances = np.zeros((len(sites), len(sites)))
    for index, stack in enumerate(_stacks(party, turn)):
        distances += aggregation.squared_distances(stack[:, _trained(party, index)])
    kept = aggregation.krum_choice(
        distances, round(party.federation.aggregation.share * len(sites))
    )
    return plain.mean(party, turn, [sites[k] for k in kept])


def _scales(party: Party, turn: Turn) -> dict[str, float]:
    """Of the sites that have any weight."""
    return {s: x.scale for s, x in rounds.weights(party, turn.round).shares.items() if x.weight}


def _stacks(party: Party, turn: Turn) -> Slices:
    """For each slice, a row for each of those sites. A secure sum has none to give."""
    scales, layout = _scales(party, turn), party.layout
    for index, updates in enumerate(plain.updates(party, turn.round, list(scales))):
        stack = np.empty((len(scales), min(SLICE, layout.length - index * SLICE)), layout.dtype)
        for row, values, scale in zip(stack, updates, scales.values(), strict=True):
            np.multiply(values, scale, out=row)
        yield stack


def _trained(party: Party, index: int) -> slice:
    """The part of a slice that is parameters, not buffers."""
    return slice(max(0, party.layout.trained - index * SLICE))


def _fedadam(party: Party, turn: Turn, draft: Draft) -> Slices:
    """Buffers take the plain mean: running statistics are no thing to optimise."""
    layout = party.layout
    last = (
        party.from_coordinator(Step.AGGREGATE, turn.round - 1, Global) if turn.round > 1 else None
    )
    first, second = (
        last.vector(name, layout.dtype, layout.trained)
        if last
        else np.zeros(layout.trained, layout.dtype)
        for name in ("first", "second")
    )
    rate = party.federation.aggregation.learning_rate
    for index, step in enumerate(summing.of(party.federation).mean(party, turn)):
        trained, place = _trained(party, index), slice(index * SLICE, (index + 1) * SLICE)
        step[trained], first[place], second[place] = aggregation.fedadam(
            step[trained], first[place], second[place], round=turn.round, rate=rate
        )
        yield step
    draft.attach_vector("first", [COORDINATOR], first)
    draft.attach_vector("second", [COORDINATOR], second)


RULES: dict[str, Callable[[Party, Turn, Draft], Slices]] = {
    "mean": _mean,
    "median": _median,
    "trimmed_mean": _trimmed_mean,
    "multi_krum": _multi_krum,
    "fedadam": _fedadam,
}
