"""The ways of `aggregation`. Each yields the change of the global model, slice by slice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.concurrency import overlapped
from fedloom.exchange.draft import Draft
from fedloom.exchange.history import model_letter
from fedloom.exchange.letter import SLICE, Letter
from fedloom.exchange.messages import Global, Share, Upload
from fedloom.methods import aggregation
from fedloom.modes.global_model import solving
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.protocol import Step

Slices = Iterator[NDArray[Any]]


@dataclass(frozen=True)
class Updates:
    """Those of a round's updates that have any weight."""

    party: Party
    round: int
    draft: Draft
    letters: Sequence[Letter[Upload]]
    shares: Sequence[Share]

    @cached_property
    def length(self) -> int:
        return solving.update_length(self.party)

    @property
    def starts(self) -> range:
        return range(0, self.length, SLICE)

    def at(self, start: int) -> Slices:
        dtype = self.party.layout.dtype
        return overlapped(
            lambda letter: letter.slice("update", dtype, self.length, start), self.letters
        )

    def stack(self, start: int) -> NDArray[Any]:
        layout = self.party.layout
        stack = np.empty((len(self.letters), min(SLICE, layout.length - start)), layout.dtype)
        for row, values, share in zip(stack, self.at(start), self.shares, strict=True):
            np.multiply(values, share.scale, out=row)
        return stack

    def trained(self, start: int) -> slice:
        """The part of a slice that is parameters, not buffers."""
        return slice(max(0, self.party.layout.trained - start))


def _mean(updates: Updates) -> Slices:
    total = sum(share.weight for share in updates.shares)
    weights = [share.weight * share.scale / total for share in updates.shares]
    return (aggregation.weighted_mean(updates.at(start), weights) for start in updates.starts)


def _mean_or_newton(updates: Updates) -> Slices:
    party, round, layout = updates.party, updates.round, updates.party.layout
    if (newton := solving.method(party)) is None:
        return _mean(updates)
    pairs = zip(updates.letters, updates.shares, strict=True)
    change, directions = newton.step(
        np.concatenate(list(_mean(updates))),
        max(1, sum(letter.message.size * share.trust for letter, share in pairs)),
        model_letter(party.box, round - 1).vector("model", layout.dtype, layout.length),
        solving.directions(party, newton, round - 1),
        round,
    )
    updates.draft.attach_vector("directions", party.federation.members, directions)
    return iter([change])  # such a model is shorter than a slice


def _median(updates: Updates) -> Slices:
    return (aggregation.median(updates.stack(start)) for start in updates.starts)


def _trimmed_mean(updates: Updates) -> Slices:
    share = updates.party.federation.aggregation.share
    return (aggregation.trimmed_mean(updates.stack(start), share) for start in updates.starts)


def _multi_krum(updates: Updates) -> Slices:
    count = len(updates.letters)
    distances = np.zeros((count, count))
    for start in updates.starts:
        distances += aggregation.squared_distances(updates.stack(start)[:, updates.trained(start)])
    kept = aggregation.krum_choice(
        distances, round(updates.party.federation.aggregation.share * count)
    )
    letters, shares = [updates.letters[k] for k in kept], [updates.shares[k] for k in kept]
    return _mean(replace(updates, letters=letters, shares=shares))


def _fedadam(updates: Updates) -> Slices:
    """Buffers take the plain mean: running statistics are no thing to optimise."""
    party, layout = updates.party, updates.party.layout
    last = (
        party.from_coordinator(Step.AGGREGATE, updates.round - 1, Global)
        if updates.round > 1
        else None
    )
    first, second = (
        last.vector(name, layout.dtype, layout.trained)
        if last
        else np.zeros(layout.trained, layout.dtype)
        for name in ("first", "second")
    )
    rate = party.federation.aggregation.learning_rate
    for start, step in zip(updates.starts, _mean(updates), strict=True):
        trained, place = updates.trained(start), slice(start, start + SLICE)
        step[trained], first[place], second[place] = aggregation.fedadam(
            step[trained], first[place], second[place], round=updates.round, rate=rate
        )
        yield step
    updates.draft.attach_vector("first", [COORDINATOR], first)
    updates.draft.attach_vector("second", [COORDINATOR], second)


RULES: dict[str, Callable[[Updates], Slices]] = {
    "mean": _mean_or_newton,
    "median": _median,
    "trimmed_mean": _trimmed_mean,
    "multi_krum": _multi_krum,
    "fedadam": _fedadam,
}
