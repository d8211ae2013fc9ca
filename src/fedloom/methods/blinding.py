"""Pseudonyms and one-time pads, with which the coordinator adds up what it cannot read.

Gradients become 64-bit integers that wrap around. Every site can make every pad, and the
coordinator none, because all of them derive from the sites' group key.
"""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

Words = NDArray[np.uint64]
Pseudonyms = Words  # n x 2: 16 bytes each

# 16 + 24 + 12 bits, and 11 for the number of sites, leave one for the sign.
_CLIP = 2.0**16
_SCALE = 2.0**24
FULL_WEIGHT = 2**12


def subkey(key: bytes, *purpose: str | int) -> bytes:
    return hashlib.blake2b(repr(purpose).encode(), key=key, digest_size=32).digest()


def pseudonyms(key: bytes, ids: Iterable[str]) -> Pseudonyms:
    fresh = hashlib.blake2b(key=subkey(key, "pseudonyms"), digest_size=16).copy
    joined = bytearray()
    for name in ids:
        hasher = fresh()
        hasher.update(name.encode())
        joined += hasher.digest()
    return np.frombuffer(joined, "<u8").reshape(-1, 2)


def pads(key: bytes, site: str, nonce: str, names: Pseudonyms, columns: int) -> Words:
    """Apart for each site, upload and column: a shared pad would cancel in differences."""
    blocks = np.ascontiguousarray(names).view(np.uint8).reshape(-1).data
    result = np.empty((len(names), columns), np.uint64)
    for column in range(columns):
        cipher = Cipher(algorithms.AES(subkey(key, "pad", site, nonce, column)), modes.ECB())
        result[:, column] = np.frombuffer(cipher.encryptor().update(blocks), "<u8")[::2]
    return result


def to_words(gradients: NDArray[Any]) -> Words:
    scaled = np.clip(gradients, -_CLIP, _CLIP, dtype=np.float64) * _SCALE
    words: Words = np.rint(scaled).astype(np.int64).view(np.uint64)
    return words


def from_words(words: Words) -> NDArray[np.float64]:
    return words.view(np.int64) / _SCALE


def integer_weight(weight: float) -> int:
    return round(weight * FULL_WEIGHT)
