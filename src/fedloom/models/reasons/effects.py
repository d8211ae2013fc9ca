"""Shares a score out among the columns. A row's effects add up to its score less a typical one."""

import itertools
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fedloom.data.rows import Floats
from fedloom.data.schema import Features, Target, encoding
from fedloom.models.reasons import typical
from fedloom.models.reasons.typical import Paired
from fedloom.models.trees import storing, tables
from fedloom.models.trees.forest import Binned, starts

_BUILT_IN = ("trees", "additive", "linear", "mlp")


class Effects(Protocol):
    def __call__(self, paired: Paired) -> Floats:
        """Rows x columns x outputs."""


def are_known(model_type: str, features: Features, target: Target) -> bool:
    return model_type in _BUILT_IN and bool(features.columns) and not target.shaped


def of(
    model_type: str, hidden: Sequence[int], features: Features, vector: NDArray[Any], outputs: int
) -> Effects:
    usual = typical.rows(features)[0]
    if model_type == "trees":
        return _OfTrees(vector, usual)
    return _OfLayers(vector, [sum(c.width for c in features.columns), *hidden, outputs], usual)


def inputs_of(paired: Paired) -> Floats:
    count = len(paired[0][1])
    return tables.dense(encoding.encode(paired, count, np.float64), np.arange(count))


class _OfLayers:
    """DeepLIFT's rescale rule (Shrikumar et al., 2017). With one layer, that is exact."""

    def __init__(self, vector: NDArray[Any], sizes: list[int], usual: Paired) -> None:
        self._layers, rest = [], vector.astype(np.float64)
        for inputs, outputs in itertools.pairwise(sizes):
            matrix, bias, rest = np.split(rest, [inputs * outputs, (inputs + 1) * outputs])
            self._layers.append((matrix.reshape(outputs, inputs), bias))
        self._mean = inputs_of(usual).mean(axis=0)
        self._firsts = starts(np.array([column.width for column, _ in usual]))[:-1]

    def __call__(self, paired: Paired) -> Floats:
        inputs = inputs_of(paired)
        values, slopes = np.vstack([self._mean, inputs]), []
        for matrix, bias in self._layers[:-1]:
            before = values @ matrix.T + bias
            values, change = np.maximum(before, 0), before[1:] - before[0]
            slopes.append((values[1:] - values[0]) / np.where(change == 0, 1, change))
        effects = []
        for factors in self._layers[-1][0]:
            for (matrix, _), slope in zip(self._layers[-2::-1], slopes[::-1], strict=True):
                factors = (factors * slope) @ matrix
            effects.append(np.add.reduceat(factors * (inputs - self._mean), self._firsts, axis=1))
        return np.stack(effects, axis=2)


class _OfTrees:
    """Each split credits its column with the change of the expected score (Saabas's method).

    A forest keeps no row counts, so typical rows say how likely each leaf is.
    """

    def __init__(self, vector: NDArray[Any], usual: Paired) -> None:
        forest = self._forest = storing.forest_of(vector)
        self._usual = binned = tables.of_cells(usual, forest.bins)
        is_leaf = forest.jumps == 0
        leaves = forest.descend(self._roots(binned), binned, len(forest.levels))
        counts = np.bincount(leaves.ravel(), minlength=len(is_leaf)) + 0.01
        sums = np.zeros((len(is_leaf), len(forest.base)))
        sums[is_leaf] = forest.values * counts[is_leaf, None]
        for splits in reversed(forest.levels):
            lefts = splits + forest.jumps[splits]
            counts[splits], sums[splits] = (x[lefts] + x[lefts + 1] for x in (counts, sums))
        self._expected = np.ascontiguousarray((sums / counts[:, None]).T) * (1 - forest.share[0])
        self._columns = np.zeros(len(is_leaf), np.intp)
        self._columns[~is_leaf] = forest.columns

    def _roots(self, binned: Binned) -> NDArray[np.intp]:
        return self._forest.roots[:, None].repeat(binned.shape[1], axis=1)

    def __call__(self, paired: Paired) -> Floats:
        forest = self._forest
        binned = tables.of_cells(paired, forest.bins)
        columns, rows = binned.shape
        effects, nodes = np.zeros((len(forest.base), rows * columns)), self._roots(binned)
        for _ in forest.levels:
            below = forest.descend(nodes, binned, 1)
            cells = (self._columns.take(nodes) + np.arange(rows) * columns).ravel()
            for total, expected in zip(effects, self._expected, strict=True):
                change = expected.take(below) - expected.take(nodes)
                total += np.bincount(cells, change.ravel(), len(total))
            nodes = below[(forest.jumps.take(below) > 0).any(axis=1)]
        found = effects.T.reshape(rows, columns, -1)
        if share := forest.share[0]:
            firsts = starts(forest.bins.counts)[:-1]
            usual = forest.shapes[self._usual.T + firsts].mean(axis=0)
            found += share * (forest.shapes[binned.T + firsts] - usual)
        return found
