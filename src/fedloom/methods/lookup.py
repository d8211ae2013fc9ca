"""Looks IDs up in another site's table, which learns only how many (Jarecki and Liu, 2010).

An entry lies under F(id) = H(id)^k on Ed25519, and only the table's owner has k. The asker sends
H(id)^b, gets H(id)^bk back, and takes b off. So it can open the entries that it asked for alone.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from nacl import bindings as sodium
from nacl.exceptions import CryptoError
from numpy.typing import NDArray

from fedloom.methods import matching, routing
from fedloom.methods.blinding import Words
from fedloom.methods.matching import Points
from fedloom.methods.mixing import Partial

_TAG = 2  # words, before an entry's scores


def table(key: bytes, ids: Sequence[str], scores: NDArray[Any]) -> Words:
    """In the order of its tags, which is that of nothing else."""
    entries = _streams(_raising(key), points(ids), scores.shape[1])
    entries[:, _TAG:] ^= np.ascontiguousarray(scores, np.float64).view(np.uint64)
    return entries[routing.sorting_order(entries)]


def points(ids: Sequence[str]) -> Points:
    def point(name: str) -> bytes:
        digest = hashlib.blake2b(name.encode(), digest_size=32, person=b"fedloom lookup").digest()
        return sodium.crypto_core_ed25519_from_uniform(digest)

    return matching.in_blocks(lambda rows: b"".join(map(point, ids[rows])), len(ids), 4)


def raised(key: bytes, given: Points) -> Points:
    """Raises ValueError for what is no point of the group."""
    lift = _raising(key)
    return matching.in_blocks(
        lambda rows: b"".join(map(lift, matching.each(given[rows]))), len(given), 4
    )


def found(blinder: bytes, reply: Points, entries: Words) -> Partial:
    streams = _streams(_raising(blinder, inverse=True), reply, entries.shape[1] - _TAG)
    places = entries[:, 0].searchsorted(streams[:, 0]).clip(max=len(entries) - 1)
    rows = np.flatnonzero((entries[places, :_TAG] == streams[:, :_TAG]).all(axis=1))
    scores = (entries[places[rows], _TAG:] ^ streams[rows, _TAG:]).view(np.float64)
    return Partial.placed(scores, rows, len(reply))


def entries_of(words: Words, width: int) -> Words:
    """Column after column in memory, so that a search need not copy the tags."""
    return np.asfortranarray(words.reshape(-1, _TAG + width))


def _streams(lift: Callable[[bytes], bytes], given: Points, width: int) -> Words:
    def block(rows: slice) -> bytes:
        values = map(lift, matching.each(given[rows]))
        return b"".join(hashlib.shake_256(value).digest(8 * (_TAG + width)) for value in values)

    return matching.in_blocks(block, len(given), _TAG + width)


def _raising(key: bytes, *, inverse: bool = False) -> Callable[[bytes], bytes]:
    scalar = sodium.crypto_core_ed25519_scalar_reduce(hashlib.sha512(key).digest())
    scalar = sodium.crypto_core_ed25519_scalar_invert(scalar) if inverse else scalar

    def lift(point: bytes) -> bytes:
        try:
            return sodium.crypto_scalarmult_ed25519_noclamp(scalar, point)
        except CryptoError:
            raise ValueError("not a point of the group") from None

    return lift
