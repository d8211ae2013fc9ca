"""Newton's method for the linear model, from terms that add up over rows and so over sites.

It minimises what ridge and logistic regression do: the summed loss plus half the squared weights.
The terms of some rows are their mean gradient, and two views of their mean curvature:

- its blocks along the diagonal, one for each output, or several if the model is very wide;
- its products with the last steps, which show how the blocks act on each other.

The sum over sites is that of the pooled rows, so it does not matter which site has which rows.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.methods import metrics

Array = NDArray[Any]
# Inputs, dense or sparse; targets with a column for each output; row weights.
Batch = tuple[Any, Array, Array]

MAX_PARAMETERS = 2**18  # past this, blocks would be too narrow to help
_BLOCK_VALUES = 2**24  # in all blocks together
_BLOCK_WORK = 2**32  # multiplications, past which blocks come from a sample of the rows
_ROWS_PER_INPUT = 32  # the least size of that sample
_PANEL = 128  # unknowns that are eliminated at a time
_STEPS_KEPT = 8
# Curvature is taken this far from the prediction towards the label. A row that is confidently
# wrong then still has some, which keeps steps short with no line search.
_TOWARDS_LABEL = 0.25
_ROUNDING = 1e-6  # of the diagonal, added so that sums in single precision stay invertible


@dataclass(frozen=True)
class Newton:
    """Vectors lie as the model does: the matrix of weights, then the biases.

    `directions` are orthonormal rows that span the last steps. Unused rows hold zeros.
    """

    parameters: int
    classes: int  # 0 for regression

    @property
    def rate(self) -> float:
        """The terms begin with the gradient times minus this: a plain step, to rate a site by."""
        return 4.0 if self.classes else 1.0

    @property
    def length(self) -> int:
        """Of the terms."""
        return (1 + _STEPS_KEPT) * self.parameters + sum(self._triangles)

    @property
    def batch_rows(self) -> int:
        """How many rows to a batch keep its inputs and errors to a few megabytes."""
        return max(256, 2**20 // max(self.parameters // self._outputs, 8 * self._outputs))

    def no_directions(self, dtype: Any) -> Array:
        return np.zeros((_STEPS_KEPT, self.parameters), dtype)

    def terms(
        self, batches: Iterable[Batch], rows: int, model: Array, directions: Array, seed: int
    ) -> Array:
        """The mean over `rows` rows, whose weights have a mean of 1."""
        weights, moves = self._matrices(model), self._matrices(directions)
        products = np.zeros((1 + _STEPS_KEPT, *weights.shape))  # the first is the gradient
        diagonal = np.zeros(weights.shape)
        blocks = [np.zeros((b.stop - b.start,) * 2, model.dtype) for _, b in self._each_block()]
        width, rng = len(blocks[0]), np.random.default_rng(seed)
        share = max(_ROWS_PER_INPUT * width, _BLOCK_WORK / self.parameters / width) / rows
        for plain, targets, row_weights in batches:
            inputs = _with_ones(plain, model.dtype)
            predicted = metrics.predictions(inputs @ weights.T, self.classes)
            blend = predicted + _TOWARDS_LABEL * (targets - predicted)
            changes = [predicted - targets]
            changes += [self._bent(inputs @ move.T, blend) for move in moves if move.any()]
            for product, change in zip(products, changes, strict=False):
                product += (change.T * row_weights).astype(model.dtype) @ inputs
            bends = (blend * (1 - blend) if self.classes else np.ones_like(blend)).T * row_weights
            diagonal += bends.astype(model.dtype) @ inputs**2
            roots = np.sqrt(bends if share >= 1 else _thinned(bends, share, rng), dtype=model.dtype)
            for block, (output, columns) in zip(blocks, self._each_block(), strict=True):
                kept = roots[output] > 0
                _add_products(block, inputs[kept, columns] * roots[output, kept, None])
        products[0] *= -self.rate
        parts = [self._vectors(products).ravel()]
        for block, place in zip(blocks, self._each_block(), strict=True):
            # A sample may miss a rare category, whose step would then be far too long.
            np.fill_diagonal(block, np.maximum(block.diagonal(), diagonal[place]))
            parts += [row[: number + 1] for number, row in enumerate(block)]
        terms: Array = np.concatenate(parts, dtype=model.dtype)
        terms /= rows
        return terms

    def step(
        self, terms: Array, rows: float, model: Array, directions: Array, round: int
    ) -> tuple[Array, Array]:
        """The model's change and the next directions, from the mean terms of all `rows` rows."""
        products, packed = np.split(terms, [(1 + _STEPS_KEPT) * self.parameters])
        products = products.astype(np.float64).reshape(-1, self.parameters)
        blocks = np.split(packed, np.cumsum(self._triangles)[:-1])
        diagonal = np.concatenate([block[_diagonal_places(len(block))] for block in blocks])
        diagonal = diagonal.reshape(self._outputs, -1).astype(np.float64)
        penalty = np.where(
            np.arange(self.parameters) < self.parameters - self._outputs, 1 / rows, 0
        )
        # Early steps are held back as far as inputs are many for the rows. A wide table so passes
        # through simpler models, and its held-out rows may pick one of them.
        caution = np.median(diagonal) * diagonal.shape[1] / rows * 0.25 ** (round - 1)
        damping = penalty + caution + _ROUNDING * (self._vectors(diagonal) + 1 / rows)
        gradient = penalty * model - products[0] / self.rate

        # Exact within the directions, and by the blocks for all else.
        basis = directions.astype(np.float64)
        bent = products[1:] + damping * basis
        inverse = np.linalg.pinv(basis @ bent.T, rcond=_ROUNDING, hermitian=True)
        within = inverse @ (basis @ gradient)
        rest = self._solved(blocks, damping, gradient - within @ bent)
        change = -rest - (within - inverse @ (bent @ rest)) @ basis

        spanned = np.linalg.qr(np.vstack([change, basis[basis.any(axis=1)]]).T).Q.T[:_STEPS_KEPT]
        following = self.no_directions(model.dtype)
        following[: len(spanned)] = spanned
        return change.astype(model.dtype), following

    def _solved(self, blocks: list[Array], damping: Array, vector: Array) -> Array:
        added, solved = self._matrices(damping), self._centred(self._matrices(vector))
        for packed, place in zip(blocks, self._each_block(), strict=True):
            # At worst, all of an output's blocks make the same move.
            solved[place] = _solve(_panels(packed, len(self._blocks), added[place]), solved[place])
        return self._vectors(self._centred(solved))

    def _bent(self, moves: Array, blend: Array) -> Array:
        """How each row's error changes when its scores move."""
        if self.classes > 2:
            return blend * (moves - np.vecdot(blend, moves)[:, None])  # type: ignore[no-any-return]
        bent: Array = blend * (1 - blend) * moves if self.classes else moves
        return bent

    def _centred(self, matrix: Array) -> Array:
        """A move that all classes share changes no probability."""
        return matrix - matrix.mean(axis=0) if self.classes > 2 else matrix

    @property
    def _outputs(self) -> int:
        return self.classes if self.classes > 2 else 1

    @cached_property
    def _blocks(self) -> list[slice]:
        """Of one output's weights and bias."""
        width = self.parameters // self._outputs
        count = math.ceil(width / (_BLOCK_VALUES // self.parameters))
        return [slice(width * k // count, width * (k + 1) // count) for k in range(count)]

    def _each_block(self) -> Iterator[tuple[int, slice]]:
        return ((output, block) for output in range(self._outputs) for block in self._blocks)

    @property
    def _triangles(self) -> list[int]:
        return [math.comb(block.stop - block.start + 1, 2) for _, block in self._each_block()]

    def _matrices(self, vectors: Array) -> Array:
        """A row for each output, with its bias last."""
        weights, biases = np.split(vectors, [self.parameters - self._outputs], axis=-1)
        return np.concatenate([weights.reshape(*biases.shape, -1), biases[..., None]], axis=-1)

    def _vectors(self, matrices: Array) -> Array:
        weights = matrices[..., :-1].reshape(*matrices.shape[:-2], -1)
        return np.concatenate([weights, matrices[..., -1]], axis=-1)


def _panels(packed: Array, scale: float, added: Array) -> list[Array]:
    """A block's rows in groups, each as far as the diagonal. The whole would take twice as much."""
    rows, panels = np.split(packed, _diagonal_places(len(packed))[:-1] + 1), []
    for start in range(0, len(rows), _PANEL):
        own = rows[start : start + _PANEL]
        panel = np.zeros((len(own), start + len(own)))
        for number, values in enumerate(own):
            panel[number, : len(values)] = values
        panel *= scale
        panel[:, start:] += np.tril(panel[:, start:], -1).T + np.diag(added[start : start + _PANEL])
        panels.append(panel)
    return panels


def _solve(panels: list[Array], vector: Array) -> Array:
    """By elimination within the panels, the last first. The matrix is positive definite."""
    *others, last = panels
    start = len(vector) - len(last)
    left, square = np.split(last, [start], axis=1)
    own: Array = np.linalg.solve(square, vector[start:])
    if not others:
        return own
    rest, solved = vector[:start] - own @ left, np.linalg.solve(square, left)
    for panel in others:
        end = panel.shape[1]
        panel -= left[:, end - len(panel) : end].T @ solved[:, :end]
    left[...] = solved
    del solved  # or each level would keep one
    head = _solve(others, rest)
    return np.append(head, own - left @ head)


def _with_ones(inputs: Any, dtype: Any) -> Any:
    ones = np.ones((inputs.shape[0], 1))
    if isinstance(inputs, np.ndarray):
        return np.hstack([inputs, ones], dtype=dtype)
    from scipy import sparse

    return sparse.hstack([inputs, sparse.csr_array(ones)], format="csr", dtype=dtype)


def _add_products(block: Array, rows: Any) -> None:
    products = rows.T @ rows
    if isinstance(products, np.ndarray):
        block += products
    else:
        filled = products.tocoo()
        block[filled.coords] += filled.data


def _thinned(bends: Array, share: float, rng: np.random.Generator) -> Array:
    """The same on average, with at most about `share` of the values left above 0."""
    least = bends.mean(axis=1, keepdims=True) / share
    return np.where(rng.random(bends.shape) * least < bends, np.maximum(bends, least), 0)


def _diagonal_places(values: int) -> Array:
    """In a lower triangle that is packed row by row."""
    places: Array = np.arange(1, math.isqrt(2 * values) + 1).cumsum() - 1
    return places
