"""The ways of `aggregation`. Each yields the change of the global model, slice by slice."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.config import hooks, rules
from fedloom.config.learning import Aggregation
from fedloom.errors import InputError
from fedloom.exchange.letter import SLICE
from fedloom.exchange.messages import Layout, Share
from fedloom.methods import aggregation

Slices = Iterator[NDArray[Any]]
Shares = Mapping[str, Share]


@dataclass(frozen=True)
class Joining:
    """A round's updates, wherever they are kept."""

    settings: Aggregation
    folder: str  # of the user's own rule
    round: int
    layout: Layout
    shares: Shares  # of the sites that have any weight
    model: Callable[[], NDArray[Any]]  # that they started from
    mean: Callable[[], Slices]
    # For each slice, that of each site named. A secure sum has none to give.
    updates: Callable[[list[str]], Iterator[Slices]]
    memory: dict[str, NDArray[Any]]  # what a rule leaves here comes back in the next round

    def change(self) -> Slices:
        return _RULES[self.settings.type](self)


def _mean(joining: Joining) -> Slices:
    return joining.mean()


def _median(joining: Joining) -> Slices:
    return map(aggregation.median, _stacks(joining))


def _trimmed_mean(joining: Joining) -> Slices:
    return (aggregation.trimmed_mean(stack, joining.settings.share) for stack in _stacks(joining))


def _multi_krum(joining: Joining) -> Slices:
    sites = list(joining.shares)
    distances = np.zeros((len(sites), len(sites)))
    for index, stack in enumerate(_stacks(joining)):
        distances += aggregation.squared_distances(stack[:, _trained(joining, index)])
    chosen = aggregation.krum_choice(distances, round(joining.settings.share * len(sites)))
    kept = [sites[k] for k in chosen]
    return mean_of(joining.updates(kept), [joining.shares[site] for site in kept])


def mean_of(updates: Iterator[Slices], shares: list[Share]) -> Slices:
    total = sum(share.weight for share in shares)
    factors = [share.weight * share.scale / total for share in shares]
    return (aggregation.weighted_mean(part, factors) for part in updates)


def _stacks(joining: Joining) -> Slices:
    """For each slice, a row for each site."""
    shares, layout = joining.shares, joining.layout
    for index, updates in enumerate(joining.updates(list(shares))):
        stack = np.empty((len(shares), min(SLICE, layout.length - index * SLICE)), layout.dtype)
        for row, values, share in zip(stack, updates, shares.values(), strict=True):
            np.multiply(values, share.scale, out=row)
        yield stack


def _trained(joining: Joining, index: int) -> slice:
    """The part of a slice that is parameters, not buffers."""
    return slice(max(0, joining.layout.trained - index * SLICE))


def _fedadam(joining: Joining) -> Slices:
    """Buffers take the plain mean: running statistics are no thing to optimise."""
    layout, rate = joining.layout, joining.settings.learning_rate
    first, second = (
        joining.memory.setdefault(name, np.zeros(layout.trained, layout.dtype))
        for name in ("first", "second")
    )
    for index, step in enumerate(joining.mean()):
        trained, place = _trained(joining, index), slice(index * SLICE, (index + 1) * SLICE)
        step[trained], first[place], second[place] = aggregation.fedadam(
            step[trained], first[place], second[place], round=joining.round, rate=rate
        )
        yield step


def _own(joining: Joining) -> Slices:
    """It gets whole vectors, since a rule may need their lengths, and only those it asks for."""
    layout, rule = joining.layout, hooks.resolve(joining.settings.rule or "", joining.folder)
    weights = np.array([share.weight for share in joining.shares.values()])
    offered: dict[str, Callable[[], Any]] = {
        "mean": lambda: np.concatenate(list(joining.mean())),
        "updates": lambda: np.hstack(list(_stacks(joining))),
        "weights": lambda: weights / weights.sum(),
        "sites": lambda: list(joining.shares),
        "model": joining.model,
        "trained": lambda: layout.trained,
        "round": lambda: joining.round,
        "memory": lambda: joining.memory,
    }
    arguments = {name: offered[name]() for name in rules.aggregation_arguments(rule)}
    with rules.blaming("aggregation", rule):
        change = np.asarray(rule(**arguments), layout.dtype)
        if change.shape != (layout.length,) or not np.isfinite(change).all():
            raise InputError(f"must return the model's change: {layout.length:,} finite values")
        rules.require_arrays(joining.memory)
    return (change[start : start + SLICE] for start in range(0, layout.length, SLICE))


_RULES: dict[str, Callable[[Joining], Slices]] = {
    "mean": _mean,
    "median": _median,
    "trimmed_mean": _trimmed_mean,
    "multi_krum": _multi_krum,
    "fedadam": _fedadam,
    "custom": _own,
}
