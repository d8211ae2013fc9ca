"""Which rows are held out. A row's lot depends on nothing but the seed and its ID or position."""

import zlib

import numpy as np
from numpy.typing import NDArray

from fedloom import seeds
from fedloom.data.rows import Ids, Mask, Rows

_BLOCK = 1 << 16


def held_out(rows: Rows, share: float, seed: int) -> Mask:
    keys = np.arange(len(rows), dtype=np.uint64) if rows.ids is None else _checksums(rows.ids)
    lots = _splitmix(keys, seeds.derive("held out", seed))
    return (lots >> np.uint64(11)) < np.uint64(share * 2**53)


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
