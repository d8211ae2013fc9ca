"""Per-sample gradient routing, as the coordinator does it: on pseudonyms and masked numbers."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.methods.blinding import Pseudonyms

Positions = NDArray[np.integer[Any]]
Flags = NDArray[np.uint8]  # a row of bits for each ID, one bit for each site


@dataclass(frozen=True)
class SampleMap:
    """Which site holds which sample. Samples are numbered from 0."""

    positions: Sequence[Positions]  # by site: the sample of each of its IDs, as they travel

    @property
    def samples(self) -> int:
        return max((int(held.max()) + 1 for held in self.positions if len(held)), default=0)

    def occurrences(self) -> NDArray[np.int64]:
        return np.bincount(np.concatenate(self.positions), minlength=self.samples)

    def holders(self) -> Flags:
        flags = no_flags(self.samples, len(self.positions))
        for site, held in enumerate(self.positions):
            raise_flags(flags, site, held)
        return flags


def sorting_order(names: Pseudonyms) -> Positions:
    order = np.argsort(names[:, 0])
    high, low = names[order, 0], names[order, 1]
    # Sorting by one half is several times quicker, and two IDs almost never share it.
    if ((high[1:] == high[:-1]) & (low[1:] != low[:-1])).any():
        return np.lexsort((names[:, 1], names[:, 0]))
    return order


def is_sorted(names: Pseudonyms) -> bool:
    """Strictly: a repeated pseudonym would count one site twice."""
    before, after = names[:-1], names[1:]
    tied = before[:, 0] == after[:, 0]
    return bool(np.where(tied, before[:, 1] < after[:, 1], before[:, 0] < after[:, 0]).all())


def map_samples(registered: Sequence[Pseudonyms]) -> SampleMap:
    """From each site's sorted pseudonyms."""
    joined = np.concatenate(registered)
    order = sorting_order(joined)
    high, low = joined[order, 0], joined[order, 1]
    is_new = (high[1:] != high[:-1]) | (low[1:] != low[:-1])
    places = np.zeros(len(joined), np.int32 if len(joined) < 2**31 else np.int64)
    places[order[1:]] = np.cumsum(is_new)
    return SampleMap(np.split(places, np.cumsum([len(names) for names in registered])[:-1]))


@dataclass(frozen=True)
class Contribution:
    site: int
    weight: float  # a whole number, if the words are masked
    words: NDArray[Any]  # its IDs x outputs; 0 where it sent nothing
    sent: NDArray[np.bool_]


def blind_sums(
    sample_map: SampleMap,
    contributions: Iterable[Contribution],
    outputs: int,
    kind: Any = np.uint64,
) -> tuple[NDArray[Any], Flags]:
    """Each sample's weighted sum, and whose numbers are in it. Holds one upload at a time."""
    sums = np.zeros((sample_map.samples, outputs), kind)
    flags = no_flags(sample_map.samples, len(sample_map.positions))
    for part in contributions:
        held = sample_map.positions[part.site].astype(np.intp)
        updated = sums.take(held, axis=0)
        updated += part.words * kind(part.weight)
        rows_of(sums)[held] = rows_of(updated)
        raise_flags(flags, part.site, held if part.sent.all() else held[part.sent])
    return sums, flags


def rows_of(matrix: NDArray[Any]) -> NDArray[np.void]:
    """Each row as one item, which NumPy scatters much faster than a row."""
    return matrix.view(f"V{matrix.strides[0]}").reshape(-1)


def no_flags(samples: int, sites: int) -> Flags:
    return np.zeros((samples, flag_bytes(sites)), np.uint8)


def flag_bytes(sites: int) -> int:
    return -(-sites // 8)


def raise_flags(flags: Flags, site: int, places: Positions) -> None:
    column = flags[:, site // 8]
    column[places] |= np.uint8(1 << site % 8)


def flagged(flags: Flags, site: int) -> NDArray[np.bool_]:
    return (flags[:, site // 8] & (1 << site % 8)).astype(bool)


def total_weight(flags: Flags, weights: Sequence[float]) -> NDArray[np.float64]:
    """For each ID, the sum of the weights of its flagged sites."""
    total = np.zeros(len(flags))
    for site, weight in enumerate(weights):
        if weight:
            total += weight * flagged(flags, site)
    return total
