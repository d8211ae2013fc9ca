"""Which rows are held out. A row's lot depends on the seed and its ID or position.

A copy of another row shares that row's lot, or the model would be scored on what it has learnt.
"""

import zlib

import numpy as np
from numpy.typing import NDArray

from fedloom import seeds
from fedloom.data.rows import Ids, Indices, Mask, Rows

_BLOCK = 1 << 16
_UNLIKELY = 0.01  # the equals that a row would have if its columns were independent


def held_out(rows: Rows, share: float, seed: int, *, by_id: bool = False) -> Mask:
    """`by_id` is for sites that must all hold out the same people."""
    if not share:
        return np.zeros(len(rows), bool)
    return _lots(rows, seeds.derive("held out", seed), by_id) < np.uint64(share * 2**53)


def folds(rows: Rows, count: int, seed: int, *, by_id: bool = False) -> list[Mask]:
    """Drawn apart from the held-out rows: a fold that differed from them in few would show it."""
    fold = _lots(rows, seeds.derive("folds", seed), by_id) % np.uint64(count)
    return [fold == number for number in range(count)]


def _lots(rows: Rows, seed: int, by_id: bool) -> NDArray[np.uint64]:
    """Of 53 bits."""
    keys = np.arange(len(rows), dtype=np.uint64) if rows.ids is None else _checksums(rows.ids)
    if not by_id and len(copies := _copies(rows, groups := _groups(rows))):
        # An ID with several rows keeps them together, which matters more.
        _, owner, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        first = np.full(len(rows), np.iinfo(np.uint64).max, np.uint64)
        np.minimum.at(first, groups[copies], keys[copies])
        copies = copies[sizes[owner[copies]] == 1]
        keys[copies] = first[groups[copies]]
    return _splitmix(keys, seed) >> np.uint64(11)


def _groups(rows: Rows) -> Indices:
    """The same number for rows with equal inputs."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in rows.compared_columns():
        hashes ^= column.astype(np.float64).view(np.uint64)
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return np.unique(hashes, return_inverse=True)[1]


def _copies(rows: Rows, groups: Indices) -> Indices:
    """Where columns have few values, rows are equal by chance, and so will new rows be."""
    sizes = np.bincount(groups)[groups]
    equal = np.flatnonzero((sizes > 1) & (sizes <= max(10, len(rows) / 100)))
    by_chance = np.full(len(equal), float(len(rows)))
    for column in rows.compared_columns() if len(equal) else ():
        _, values, counts = np.unique(column, return_inverse=True, return_counts=True)
        by_chance *= counts[values[equal]] / len(rows)
        if by_chance.max() < _UNLIKELY:
            break
    return equal[by_chance < _UNLIKELY]


def _checksums(ids: Ids) -> NDArray[np.uint64]:
    """Two IDs that collide merely share their lot."""
    sums = np.empty(len(ids), np.uint64)
    for start in range(0, len(ids), _BLOCK):
        texts = ids[start : start + _BLOCK].tolist()
        sums[start : start + _BLOCK] = list(map(zlib.crc32, map(str.encode, texts)))
    return sums


def _splitmix(keys: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """SplitMix64, written out because NumPy does not promise that its streams stay the same."""
    mixed: NDArray[np.uint64] = keys * np.uint64(0x9E3779B97F4A7C15) + np.uint64(seed)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    return mixed ^ (mixed >> np.uint64(31))
