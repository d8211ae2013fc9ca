"""Turns vectors by a secret rotation. Inner products stay, and weighting needs no more."""

import numpy as np
from numpy.typing import NDArray

from fedloom.privacy.masks import stream

Array = NDArray[np.float64]

BLOCK = 64
_LAYERS = 3


class Rotation:
    """Uniformly random up to BLOCK values. Longer vectors are shuffled and turned by blocks."""

    def __init__(self, key: bytes, size: int) -> None:
        if size > BLOCK and size % BLOCK:
            raise ValueError(f"Expected at most {BLOCK} values or a multiple of it, got {size}.")
        self._width, layers = min(size, BLOCK), _LAYERS if size > BLOCK else 1
        draws = normal(key, self._width**2 + layers * size)
        q, r = np.linalg.qr(draws[: self._width**2].reshape(self._width, -1))
        self._block = q * np.sign(r.diagonal())  # without the signs, QR favours some rotations
        self._orders = draws[self._width**2 :].reshape(layers, size).argsort(axis=1)

    def turn(self, vectors: NDArray[np.floating]) -> Array:
        """Along the last axis, in double precision: rounding must not depend on the key."""
        turned = vectors.astype(np.float64)
        for order in self._orders:
            blocks = turned.take(order, axis=-1).reshape(-1, self._width)
            turned = (blocks @ self._block).reshape(vectors.shape)
        return turned


def normal(key: bytes, count: int) -> Array:
    """Standard normal draws that only the key's holders can foresee (Box and Muller)."""
    words = np.frombuffer(stream(key).update(bytes(8 * count)), "<u4").reshape(2, count)
    radius, angle = (words + 0.5) / 2**32
    draws: Array = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)
    return draws
