"""A linear model on the same bins, which trains beside the trees and is blended with them.

Trees need many rows to draw a straight line, or to tell a hundred categories apart. Held-out rows
say how much of each model to take.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from fedloom.data.schema import Column
from fedloom.methods.newton import Batch, Newton
from fedloom.models.trees.bins import Bins, Floats, Ints
from fedloom.models.trees.forest import Binned, Forest, starts

SHARES = np.linspace(0, 1, 9)
_ROUNDS = 8  # Newton's method has converged by then
_MAX_TERMS = 600_000  # with 8 bytes each, while the histograms are still small
_GRID = 2.0**-14  # of a weight: its last digits depend on how the rows are spread over sites


@dataclass(frozen=True, eq=False)
class Line:
    """Each bin of each column sets one input to one value."""

    firsts: Ints  # each column's first bin
    places: Ints
    values: Floats
    classes: int

    @cached_property
    def _width(self) -> int:
        return int(self.places.max()) + 1

    @cached_property
    def newton(self) -> Newton:
        outputs = self.classes if self.classes > 2 else 1
        return Newton((self._width + 1) * outputs, self.classes)

    def length(self, round: int) -> int:
        """Of a site's answer in that round: its `blend_losses`, and its `terms`."""
        return len(SHARES) + (1 + self.newton.length) * (round <= _ROUNDS)

    def terms(
        self,
        forest: Forest,
        directions: Floats,
        rows: Binned,
        targets: Floats,
        weights: Floats,
        round: int,
    ) -> Floats:
        """The rows' weight, and the sums of Newton's method over them."""
        if round > _ROUNDS:
            return np.zeros(0)

        def batches() -> Iterator[Batch]:
            for start in range(0, len(weights), self.newton.batch_rows):
                own = slice(start, start + self.newton.batch_rows)
                cells = rows[:, own].T + self.firsts
                inputs = np.zeros((len(cells), self._width))
                np.put_along_axis(inputs, self.places.take(cells), self.values.take(cells), axis=1)
                yield inputs, targets[own], weights[own]

        means = self.newton.terms(batches(), len(weights), self._weights(forest), directions, round)
        return np.append(weights.sum(), len(weights) * means)

    def step(
        self, forest: Forest, directions: Floats, total: Floats, round: int
    ) -> tuple[Forest, Floats]:
        """From the sum of the sites' answers. The blend is the best one of the round before."""
        losses, weight, terms = np.split(total, [len(SHARES), len(SHARES) + 1])
        # In round 1 all blends are alike, and one step of Newton's beats the trees' stumps.
        best = int(np.argmin(losses.astype(np.float32))) if len(forest.line) else -1
        forest = replace(forest, share=SHARES[[best]])
        if not len(terms):
            return forest, directions
        weights, rows = self._weights(forest), max(1.0, weight[0])
        change, directions = self.newton.step(terms / rows, rows, weights, directions, round)
        weights = np.rint((weights + change) / _GRID) * _GRID
        matrix, bias = np.split(weights, [-len(forest.base)])
        shapes = matrix.reshape(len(bias), -1).T[self.places] * self.values[:, None]
        shapes[: forest.bins.counts[0]] += bias
        return replace(forest, line=weights, shapes=shapes), directions

    def _weights(self, forest: Forest) -> Floats:
        if len(forest.line):
            return forest.line
        return np.pad(forest.base, (self.newton.parameters - len(forest.base), 0))


def of(columns: Sequence[Column], bins: Bins, classes: int) -> Line | None:
    """None if its terms would make the uploads too large."""
    places, values, width = [], [], 0
    for column, edges, count in zip(columns, bins.edges_by_column(), bins.counts, strict=True):
        if column.kind == "category":
            places.append(width + np.arange(-1, count - 1).clip(min=0))
            values.append(np.arange(count) > 0)
        else:
            middles = np.append(np.nan, _middles(column, edges))
            places.append(width + np.isnan(middles) * column.flags_missing)
            values.append(np.nan_to_num(middles, nan=column.flags_missing))
        width = places[-1].max() + 1
    firsts = starts(bins.counts)[:-1]
    line = Line(firsts, np.concatenate(places), np.concatenate(values, dtype=float), classes)
    return line if line.newton.parameters**2 / max(classes, 2) <= _MAX_TERMS else None


def blend_losses(
    forest: Forest, of_trees: Floats, rows: Binned, loss: Callable[[Floats], float]
) -> Floats:
    of_line = forest.line_scores(rows) if len(forest.line) else of_trees
    return np.array([loss(of_trees + share * (of_line - of_trees)) for share in SHARES])


def as_trees(forest: Forest) -> Forest:
    """The same scores from trees alone, with a balanced one for each column of the linear part."""
    share = forest.share[0]
    if not share:
        return forest
    sizes, jumps, columns, lasts, values = [], [], [], [], []
    for column, (first, end) in enumerate(pairwise(starts(forest.bins.counts))):
        ranges = [(0, end - first)]
        for node, (low, high) in enumerate(ranges):  # which grows meanwhile
            jumps.append((len(ranges) - node) * (high - low > 1))
            if jumps[-1]:
                ranges += [(low, (low + high) // 2), ((low + high) // 2, high)]
                columns.append(column)
                lasts.append((low + high) // 2 - 1)
            else:
                values.append(forest.shapes[first + low])
        sizes.append(len(ranges))
    rights = np.arange(8 * forest.rights.shape[1]) > np.array(lasts)[:, None]
    return Forest(
        forest.bins,
        (1 - share) * forest.base,
        np.append(forest.sizes, sizes),
        np.append(forest.jumps, jumps).astype(np.uint16),
        np.append(forest.columns, columns).astype(np.int32),
        np.vstack([forest.rights, np.packbits(rights, axis=1, bitorder="little")]),
        np.vstack([(1 - share) * forest.values.astype(np.float64), share * np.array(values)]),
    )


def _middles(column: Column, edges: Floats) -> Floats:
    """Of a number's bins, standardised. NaN for one that holds wild values."""
    if not (column.deviation and len(edges)):
        return np.zeros(len(edges) + 1)
    ends = np.concatenate([[-np.inf], (edges - column.mean) / column.deviation, [np.inf]])
    low, high = ends[:-1], ends[1:]
    # A bin that reaches over a gap has its rows at the inner end.
    reach = np.minimum((high - low) / 2, 1)
    middles = np.where(np.abs(low) < np.abs(high), low + reach, high - reach)
    middles = middles.astype(np.float32)
    middles[np.abs(middles) > (column.reach or np.inf)] = np.nan
    middles[edges.searchsorted(column.sentinels)] = np.nan
    return np.asarray(middles, np.float64)
