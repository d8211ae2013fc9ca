"""How a site without labels learns from them: from `B'r + noise`, and nothing by row.

`B` holds its rows, whitened and no longer than 1. `r` holds the label holder's residuals, scaled
so that one label moves its row by at most 1. So one label moves `B'r` by at most 1.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.methods import ridge

Array = NDArray[Any]

ASKS = 4
MOST_DIRECTIONS = 512
_ROWS_A_DIRECTION = 50
_FLOOR = 20.0
_LENGTH = 0.7  # of the usual row. Most rows are cut, and so use all of their bound.
_CLIP = 1.5  # of a regression's residuals, in their root mean square


@dataclass(frozen=True, eq=False)
class Whitening:
    mean: Array
    matrix: Array  # inputs x directions

    @classmethod
    def of(cls, inputs: Array) -> Whitening:
        """Each direction costs noise, so those in which the rows hardly vary are held down."""
        mean, scatter = ridge.moments(inputs)
        values, vectors = np.linalg.eigh(scatter)
        values, vectors = values[::-1].clip(0), vectors[:, ::-1]
        floor = _FLOOR
        while (values / (values + floor)).sum() > max(len(inputs) / _ROWS_A_DIRECTION, 1):
            floor *= 1.25
        kept = np.clip(np.count_nonzero(values > floor / 20), 1, MOST_DIRECTIONS)
        values, vectors = values[:kept], vectors[:, :kept]
        usual_length = np.sqrt((values / (values + floor)).sum() / len(inputs)) or 1.0
        return cls(mean, vectors / np.sqrt(values + floor) / (_LENGTH * usual_length))

    def rows(self, inputs: Array) -> Array:
        whitened = (inputs - self.mean.astype(inputs.dtype)) @ self.matrix.astype(inputs.dtype)
        lengths = np.sqrt(np.einsum("ij,ij->i", whitened, whitened))
        whitened /= np.maximum(lengths * 1.0001, 1)[:, None]  # the margin is for rounding
        return whitened  # type: ignore[no-any-return]

    def weights(self, products: Array, earlier: Array) -> Array:
        """For the inputs and a bias, a column for each of `products`; 0 if it adds nothing new.

        All are orthonormal, so a penalty on their mix is a penalty on the inputs' weights.
        """
        found = earlier[:-1]
        for column in (self.matrix @ products).T:
            length = np.linalg.norm(column)
            for _ in range(2):  # once leaves rounding errors that a short rest would blow up
                column = column - found @ (found.T @ column)
            rest = np.linalg.norm(column)
            found = np.column_stack([found, column / rest if rest > 1e-6 * length else 0 * column])
        return np.vstack([found, -self.mean @ found])


def bounded(residuals: Array, classes: int) -> Array:
    if classes:
        return residuals if classes == 2 else residuals / math.sqrt(2)
    reach = _CLIP * math.sqrt(np.mean(residuals**2)) or 1.0
    result: Array = residuals.clip(-reach, reach) / (2 * reach)
    return result


def noise_deviation(mu: float) -> float:
    return math.sqrt(ASKS) / mu
