"""A count sketch: a short linear image of a long vector that keeps inner products on average."""

import hashlib
from functools import cached_property

import numpy as np

from fedloom.seeds import derive

SKETCH_SIZE = 4096
_ROWS = 32  # the table of signs stays in the processor's cache
_BLOCK = _ROWS * SKETCH_SIZE


class Sketch:
    """Folds each block of a vector with one table of signs, then signs and rotates the fold.

    All parties build it from the number of trainable parameters and the job's seed. A vector of
    up to SKETCH_SIZE values is its own sketch.
    """

    def __init__(self, length: int, seed: int) -> None:
        self.length = length
        self.size = min(length, SKETCH_SIZE)
        self._seed = seed

    def project(self, values: np.ndarray, offset: int = 0) -> np.ndarray:
        """The float64 sketch of a vector that is `values` from `offset` on, and 0 elsewhere."""
        if offset % _BLOCK or offset + len(values) > self.length:
            raise ValueError(
                f"Expected a slice of {self.length} values that starts at a multiple of {_BLOCK}, "
                f"got {len(values)} values at {offset}."
            )
        total = np.zeros(self.size)
        if self.length <= SKETCH_SIZE:
            total[: len(values)] = values
            return total
        for start in range(0, len(values), _BLOCK):
            draw = derive(self._seed, "sketch", (offset + start) // _BLOCK)
            folded = np.roll(self._fold(values[start : start + _BLOCK]), draw % SKETCH_SIZE)
            total += folded if draw & SKETCH_SIZE else -folded
        return total

    def _fold(self, block: np.ndarray) -> np.ndarray:
        rows, rest = divmod(len(block), SKETCH_SIZE)
        whole = block[: rows * SKETCH_SIZE].reshape(rows, SKETCH_SIZE)
        folded: np.ndarray = np.einsum("ij,ij->j", whole, self._signs[:rows])
        if rest:
            folded[:rest] += block[-rest:] * self._signs[rows, :rest]
        return folded

    @cached_property
    def _signs(self) -> np.ndarray:
        return signs(_BLOCK, self._seed, "sketch").reshape(_ROWS, SKETCH_SIZE)


def signs(count: int, *seed: str | int) -> np.ndarray:
    """Random float32 signs that are the same under every version of NumPy."""
    stream = hashlib.shake_128(str(derive(*seed)).encode()).digest(-(-count // 8))
    bits = np.unpackbits(np.frombuffer(stream, np.uint8), count=count)
    return bits.astype(np.float32) * 2 - 1
