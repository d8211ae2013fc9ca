"""Pairwise masks that cancel in a sum, and the whole numbers that they hide.

Two neighbours draw the same stream from a key of their own. One adds it and the other takes it
off, so each upload alone is uniform noise, and the sum over a whole list of sites is exact.
"""

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from numpy.typing import DTypeLike, NDArray

from fedloom.methods.blinding import subkey

Words = NDArray[np.unsignedinteger[Any]]

_PIECE = 2**18  # bytes of stream at a time, so that they stay in the processor's cache
_ZEROS = memoryview(bytes(_PIECE))


def stream(key: bytes) -> CipherContext:
    """Encrypting zeros with it gives the key's random bytes."""
    return Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()


class Ring:
    """Who masks with whom: all with all in a small federation, else about 3 log2(n) each.

    As in Bell et al., "Secure Single-Server Aggregation with (Poly)Logarithmic Overhead".
    """

    def __init__(self, sites: Iterable[str]) -> None:
        # Not by name: sites with like names tend to be away together.
        self._order = sorted(sites, key=lambda site: hashlib.sha256(site.encode()).digest())
        self._places = {site: place for place, site in enumerate(self._order)}

    def neighbours(self, site: str) -> list[str]:
        count = len(self._order)
        reach = math.ceil(1.5 * math.log2(count))
        near = {self._order[(self._places[site] + k) % count] for k in range(-reach, reach + 1)}
        return sorted(near - {site})


@dataclass(frozen=True)
class Masker:
    """One site's masks for one sum."""

    site: str
    pair_keys: Mapping[str, bytes]  # by neighbour, of those in the sum
    context: str  # tells this sum from every other: a mask used twice would cancel

    def mask(self, words: Words, *purpose: str | int) -> Words:
        """In place."""
        if not len(words):
            return words
        buffer = np.empty(_PIECE, np.uint8)
        step = _PIECE // words.itemsize
        ciphers = [(sign, stream(key)) for sign, key in self._keys(purpose)]
        for start in range(0, len(words), step):
            piece = words[start : start + step]
            drawn = buffer.view(words.dtype)[: len(piece)]
            for sign, cipher in ciphers:
                cipher.update_into(_ZEROS[: piece.nbytes], buffer.data)
                (np.add if sign > 0 else np.subtract)(piece, drawn, out=piece)
        return words

    def mask_exactly(self, values: Sequence[int], width: int, *purpose: str | int) -> bytes:
        """As the digits of one long number, of `width` bytes each, so that no carry shows."""
        size, half = len(values) * width, 1 << 8 * width - 1
        lifted = b"".join((value + half).to_bytes(width, "little") for value in values)
        number = int.from_bytes(lifted, "little") - _halves(len(values), width)
        for sign, key in self._keys(purpose):
            number += sign * int.from_bytes(stream(key).update(bytes(size)), "little")
        return (number % (1 << 8 * size)).to_bytes(size, "little")

    def _keys(self, purpose: tuple[str | int, ...]) -> list[tuple[int, bytes]]:
        return [
            (1 if self.site < other else -1, subkey(key, "mask", self.context, *purpose))
            for other, key in self.pair_keys.items()
        ]


def digits(total: int, count: int, width: int) -> list[int]:
    """The sums of the values, from the sum of what `mask_exactly` gave, read as little-endian."""
    size, half = count * width, 1 << 8 * width - 1
    lifted = ((total + _halves(count, width)) % (1 << 8 * size)).to_bytes(size, "little")
    return [
        int.from_bytes(lifted[at : at + width], "little") - half for at in range(0, size, width)
    ]


def _halves(count: int, width: int) -> int:
    """Lifts each digit above 0."""
    return int.from_bytes((bytes(width - 1) + b"\x80") * count, "little")


def unit_for(bound: float, words: DTypeLike) -> float:
    """The power of two that a word counts in, if no sum passes `bound`. A bit is left to spare."""
    return math.ldexp(1, math.frexp(max(bound, 1e-20))[1] + 2 - 8 * np.dtype(words).itemsize)


def to_words(values: NDArray[Any], factor: float, unit: float, words: DTypeLike) -> Words:
    """Raises ValueError for a value that could make the sum wrap around."""
    size = np.dtype(words).itemsize
    scaled = np.multiply(values, factor / unit, dtype=np.promote_types(values.dtype, f"f{size}"))
    limit = 1.5 * 2.0 ** (8 * size - 2)
    if not -limit < scaled.min(initial=0) <= scaled.max(initial=0) < limit:
        raise ValueError("a value is too large for the sum")
    whole: Words = np.rint(scaled, out=scaled).astype(f"i{size}").view(words)
    return whole


def from_words(words: Words, unit: float, dtype: DTypeLike) -> NDArray[Any]:
    values: NDArray[Any] = words.view(f"i{words.itemsize}").astype(dtype)
    values *= unit
    return values
