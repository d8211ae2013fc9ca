"""`B'r + noise` through a coordinator that sees only uniform numbers, modulo 2^64.

The partner and the label holder draw the pads `U`, `v` and `w` from a key of their own. The partner
sends `B + U` once. For each ask, the label holder sends `r + v` and `U'r - noise + w`. The
coordinator returns `(B + U)'(r + v)` less the latter, and the partner takes off `(B + U)'v - w`.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.methods.blinding import Words, subkey
from fedloom.privacy import masks

Array = NDArray[Any]
_SCALE = 2.0**15  # of values up to 1, so the sum of 2^32 products cannot wrap


@dataclass(frozen=True)
class Pads:
    key: bytes
    width: int  # of B
    block: int  # its rows that travel together

    def basis(self, blocks: Iterable[Array]) -> Iterator[Words]:
        for number, rows in enumerate(blocks):
            # Towards 0, so that no row grows past its bound.
            words = (rows * _SCALE).astype(np.int64).view(np.uint64)
            words += self._drawn(words.shape, "U", number)
            yield words

    def question(self, ask: int, residuals: Array, noise: Array) -> Words:
        words = (residuals * _SCALE).astype(np.int64).view(np.uint64)
        blocks = (
            self._drawn((min(self.block, len(words) - start), self.width), "U", number)
            for number, start in enumerate(range(0, len(words), self.block))
        )
        offset = _product(blocks, words) + self._drawn(noise.shape, "w", ask)
        offset -= np.rint(noise * _SCALE**2).astype(np.int64).view(np.uint64)
        return np.vstack([words + self._drawn(words.shape, "v", ask), offset])

    def opened(self, ask: int, reply: Words, basis: Iterable[Words], rows: int) -> Array:
        own = _product(basis, self._drawn((rows, reply.shape[1]), "v", ask))
        words: Words = reply - own + self._drawn(reply.shape, "w", ask)
        return words.view(np.int64) / _SCALE**2

    def _drawn(self, shape: tuple[int, ...], *purpose: str | int) -> Words:
        stream = masks.stream(subkey(self.key, *purpose))
        return np.frombuffer(stream.update(bytes(8 * shape[0] * shape[1])), "<u8").reshape(shape)


def reply(basis: Iterable[Words], question: Words, width: int) -> Words:
    """The coordinator's part."""
    return _product(basis, question[:-width]) - question[-width:]


def _product(blocks: Iterable[Words], words: Words) -> Words:
    total, start = np.zeros((1, 1), np.uint64), 0
    for block in blocks:
        # NumPy's own product of integer matrices walks the block by columns, and is far slower.
        part = [np.einsum("i,ij->j", x, block) for x in words[start : start + len(block)].T.copy()]
        total, start = total + np.column_stack(part), start + len(block)
    return total
