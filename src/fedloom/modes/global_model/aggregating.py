"""The ways of `aggregation`. Each yields the change of the global model, slice by slice."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.exchange.draft import Draft
from fedloom.exchange.history import model_letter
from fedloom.exchange.letter import SLICE
from fedloom.exchange.messages import Global, Turn
from fedloom.methods import aggregation
from fedloom.modes import summing
from fedloom.modes.global_model import solving
from fedloom.modes.summing import plain
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step

Slices = Iterator[NDArray[Any]]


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
