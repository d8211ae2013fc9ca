"""A site's part: it follows its rows down the growing trees, and sums their gradients."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from fedloom.models.trees.bins import Floats, Ints
from fedloom.models.trees.forest import BLOCK, Binned, Forest, quantised, starts
from fedloom.models.trees.probe import Probe, merged

_ROWS = 1 << 15  # summed at once


class Followed:
    """Rows with their scores. From round to round, each row takes one more step in each tree.

    Values add up exactly, so a process that starts cold gets the same bits as one that ran on.
    """

    def __init__(self, binned: Binned) -> None:
        self.binned = binned
        self.round = -1
        self._trees = np.zeros(0, np.intp)
        self._nodes = np.zeros((0, binned.shape[1]), np.uint16)  # counted from the root

    def move_to(self, round: int, forest: Forest, growing: Ints) -> None:
        self._forest = forest
        if round == self.round:
            return
        if round == self.round + 1 > 0:
            self._finish(forest, growing)
        else:
            self._start(forest, growing)
        self._trees, self.round = growing, round

    @property
    def blended(self) -> Floats:
        """The model's scores. `scores` are those of its trees."""
        return self._forest.scores(self.binned, self.scores)

    def _start(self, forest: Forest, growing: Ints) -> None:
        self._nodes = np.zeros((len(growing), self.binned.shape[1]), np.uint16)
        self.scores = forest.tree_scores(self.binned)
        self._live = self._walk(forest, growing, self._nodes, forest.depths[growing])

    def _finish(self, forest: Forest, growing: Ints) -> None:
        """Trees that begin in this round are bare roots with no value, and come last."""
        stays, levels = np.isin(self._trees, growing), np.ones(len(self._trees), np.intp)
        ended = self._walk(forest, self._trees[~stays], self._nodes[~stays], levels)
        for slot, before in enumerate(np.flatnonzero(stays)):
            self._nodes[slot] = self._nodes[before]
        self._nodes[stays.sum() :] = 0
        live = self._walk(forest, growing, self._nodes, levels)
        self.scores, self._live = self.scores + ended + live - self._live, live

    def _walk(self, forest: Forest, trees: Ints, nodes: NDArray[np.uint16], levels: Ints) -> Floats:
        """Moves `nodes` down, and adds up the values that they reach."""
        total = np.zeros_like(self.scores)
        for start in range(0, len(total), BLOCK):
            rows = slice(start, start + BLOCK)
            block = np.ascontiguousarray(self.binned[:, rows])
            step = BLOCK // block.shape[1]
            for first in range(0, len(trees), step):
                slots = slice(first, first + step)
                roots = forest.roots[trees[slots], None]
                depth = int(levels[slots].max())
                reached = forest.descend(nodes[slots, rows] + roots, block, depth)
                total[rows] += forest.values_at(reached)
                nodes[slots, rows] = reached - roots
        return total

    def leaves(self, slot: int, rows: slice | Ints) -> Ints:
        """Each row's leaf, counted within that growing tree."""
        before = self._forest.leaves_before[self._forest.roots[self._trees[slot]] :]
        nodes: Ints = before[: self._forest.sizes[self._trees[slot]]] - before[0]
        return nodes.take(self._nodes[slot, rows])


def derivatives(
    predicted: Floats, targets: Floats, weights: Floats, *, regression: bool
) -> tuple[Floats, Floats]:
    """The loss's gradients and hessians, by row and output."""
    curved = np.ones_like(predicted) if regression else predicted * (1 - predicted)
    return quantised((predicted - targets) * weights[:, None]), quantised(curved * weights[:, None])


def sums(
    followed: Followed, probe: Probe, gradients: Floats, hessians: Floats, weights: Floats
) -> Floats:
    """The vector that a site sends. As one complex number, two sums take one pass."""
    vector, outputs = np.zeros(probe.length), gradients.shape[1]
    by_leaf, by_cell = probe.parts(vector)
    leaf_totals = np.zeros((outputs, len(probe.is_open)), complex)
    for start in range(0, len(gradients), _ROWS):
        rows = slice(start, start + _ROWS)
        pairs = np.ascontiguousarray((gradients[rows] + 1j * hessians[rows]).T)
        # A mix of classes has no one hessian. Rows are counted too, in a unit above all hessians.
        curved = hessians[rows, 0] if outputs == 1 else quantised(weights[rows])
        unit = 2.0 ** np.ceil(np.log2(curved.sum() + 1))
        values = pairs[0].real + 1j * (curved + unit)
        for slot, (first, last) in enumerate(pairwise(starts(probe.sizes))):
            leaves = followed.leaves(slot, rows)
            for totals, pair in zip(leaf_totals, pairs, strict=True):
                np.add.at(totals[first:], leaves, pair)
            if outputs > 1:
                values.real = gradients[rows] @ probe.mixes[slot]
            found = _histograms(
                followed.binned[:, rows], probe, slot, leaves, probe.is_open[first:last], values
            )
            cells = by_cell[:, probe.cell_starts[slot] : probe.cell_starts[slot + 1]]
            counts = np.floor(found.imag / unit)
            cells[0] += found.real
            cells[1] += found.imag - counts * unit
            cells[2] += counts
    by_leaf[0], by_leaf[1] = leaf_totals.real.T, leaf_totals.imag.T
    return vector


def _histograms(
    block: Binned,
    probe: Probe,
    slot: int,
    leaves: Ints,
    is_open: NDArray[np.bool_],
    values: NDArray[np.complex128],
) -> NDArray[np.complex128]:
    own, count = slice(*probe.entry_starts[slot : slot + 2]), probe.open_leaves[slot]
    *offsets, width = starts(probe.widths[own]).tolist()
    # The rows of closed leaves go to a spare histogram at the end.
    places = (np.where(is_open, is_open.cumsum() - 1, count) * width).take(leaves)
    shifts, phases = (part[own, None].astype(np.uint16) for part in (probe.shifts, probe.phases))
    totals = np.zeros((count + 1) * width, complex)
    for cells, offset in zip(
        merged(block[probe.columns[own]], shifts, phases), offsets, strict=True
    ):
        np.add.at(totals[offset:], places + cells, values)
    return totals[: count * width]
