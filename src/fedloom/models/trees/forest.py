"""A sum of trees over binned rows, blended with a linear part: what is grown, saved and served."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.models.trees.bins import BINS, Bins, Floats, Ints

Binned = NDArray[np.uint8]  # columns x rows
BLOCK = 1 << 14  # pairs of a tree and a row that are walked at once, to stay in the cache
_QUANTUM = 2.0**-20


def quantised(values: Floats) -> Floats:
    """Multiples of one power of two add up exactly: in any order, and however sites share them."""
    return np.rint(values / _QUANTUM) * _QUANTUM


def starts(sizes: NDArray[Any]) -> Ints:
    """Where each of some runs begins, and where the last ends."""
    return np.concatenate([[0], sizes.cumsum()])


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of all trees in turn. As a tree grows, a node keeps its distance from the root."""

    bins: Bins
    base: Floats  # a score for each output
    sizes: Ints  # each tree's nodes
    jumps: NDArray[np.uint16]  # from a node to its left child, which the right follows; a leaf's 0
    columns: NDArray[np.int32]  # of each split
    rights: NDArray[np.uint8]  # for each split, a bit for each bin that goes right
    values: NDArray[np.float32]  # leaves x outputs
    # The linear part: its share of the score, its weights, and its score by bin and output.
    share: Floats = field(default_factory=lambda: np.zeros(1))
    line: Floats = field(default_factory=lambda: np.zeros(0))
    shapes: Floats = field(default_factory=lambda: np.zeros(0))

    @cached_property
    def roots(self) -> Ints:
        return starts(self.sizes)[:-1]

    @cached_property
    def leaves_before(self) -> Ints:
        """For each node. That of a leaf is its place in `values`."""
        return starts(self.jumps == 0)

    def leaves_of(self, trees: Ints) -> Ints:
        is_chosen = np.isin(np.arange(len(self.sizes)), trees)
        return np.flatnonzero(np.repeat(is_chosen, self.sizes) & (self.jumps == 0))

    @cached_property
    def _walkable(self) -> tuple[Ints, Ints, Ints, NDArray[np.uint8]]:
        """By node. A leaf sends every row to itself."""
        columns, is_split = np.zeros(len(self.jumps), np.intp), self.jumps > 0
        columns[is_split] = self.columns
        rights = np.concatenate([np.zeros(BINS // 8, np.uint8), self.rights.ravel()])
        lefts = np.arange(len(columns)) + self.jumps
        return columns, is_split.cumsum() * is_split * (BINS // 8), lefts, rights

    def descend(self, nodes: Ints, block: Binned, levels: int) -> Ints:
        """`nodes` is trees x rows, and `block` is contiguous."""
        columns, places, lefts, rights = self._walkable
        rows = np.arange(block.shape[1])
        for _ in range(levels):
            cells = columns.take(nodes)
            cells *= len(rows)
            cells += rows
            bins = block.take(cells)
            cells = places.take(nodes)
            cells += bins >> 3
            nodes = lefts.take(nodes)
            nodes += rights.take(cells) >> (bins & 7) & 1
        return nodes

    @cached_property
    def levels(self) -> list[Ints]:
        """The splits at each depth."""
        found, nodes = [], self.roots
        while len(nodes := nodes[self.jumps[nodes] > 0]):
            found.append(nodes)
            nodes = ((nodes + self.jumps[nodes])[:, None] + [0, 1]).ravel()
        return found

    @cached_property
    def depths(self) -> Ints:
        depths = np.zeros(len(self.sizes), np.intp)
        for nodes in self.levels:
            depths[self.roots.searchsorted(nodes, "right") - 1] += 1
        return depths

    def values_at(self, nodes: Ints) -> Floats:
        """The sum over trees x rows of leaves."""
        values = self.values.take(self.leaves_before.take(nodes), axis=0)
        total: Floats = values.sum(axis=0, dtype=np.float64)
        return total

    def scores(self, binned: Binned, of_trees: Floats | None = None) -> Floats:
        """`of_trees` saves walking them, where their scores are known."""
        share = self.share[0]
        if share == 1:
            return self.line_scores(binned)
        of_trees = self.tree_scores(binned) if of_trees is None else of_trees
        return of_trees + share * (self.line_scores(binned) - of_trees) if share else of_trees

    def line_scores(self, binned: Binned) -> Floats:
        scores = np.zeros((binned.shape[1], len(self.base)))
        for first, bins in zip(starts(self.bins.counts), binned, strict=False):
            scores += self.shapes[first:].take(bins, axis=0)
        return scores

    def tree_scores(self, binned: Binned) -> Floats:
        scores = np.tile(self.base, (binned.shape[1], 1))
        for start in range(0, len(scores), BLOCK):
            block = np.ascontiguousarray(binned[:, start : start + BLOCK])
            step = BLOCK // block.shape[1]
            for first in range(0, len(self.sizes), step):
                trees = slice(first, first + step)
                nodes = self.roots[trees, None].repeat(block.shape[1], axis=1)
                nodes = self.descend(nodes, block, int(self.depths[trees].max()))
                scores[start : start + BLOCK] += self.values_at(nodes)
        return scores

    def split(self, leaves: Ints, columns: Ints, rights: NDArray[np.bool_]) -> tuple[Forest, Ints]:
        """With these leaves split, in rising order. Each child has its parent's values.

        Also each leaf's source: twice its former place in `values`, plus 1 for a right child.
        """
        trees = self.roots.searchsorted(leaves, "right") - 1
        ends = np.repeat((self.roots + self.sizes)[trees], 2)
        sources = np.insert(
            2 * self.leaves_before[:-1],
            ends,
            (2 * self.leaves_before[leaves, None] + [0, 1]).ravel(),
        )
        jumps = self.jumps.copy()
        jumps[leaves] = ends[::2] - leaves + 2 * (np.arange(len(trees)) - trees.searchsorted(trees))
        jumps = np.insert(jumps, ends, 0)
        splits_before, sources = leaves - self.leaves_before[leaves], sources[jumps == 0]
        return replace(
            self,
            sizes=self.sizes + 2 * np.bincount(trees, minlength=len(self.sizes)),
            jumps=jumps,
            columns=np.insert(self.columns, splits_before, columns),
            rights=np.insert(
                self.rights, splits_before, np.packbits(rights, axis=1, bitorder="little"), axis=0
            ),
            values=self.values[sources // 2],
        ), sources

    def planted(self, count: int) -> Forest:
        return replace(
            self,
            sizes=np.pad(self.sizes, (0, count), constant_values=1),
            jumps=np.pad(self.jumps, (0, count)),
            values=np.pad(self.values, ((0, count), (0, 0))),
        )

    def unplanted(self) -> Forest:
        """Without the last trees, as far as they are bare roots with no value."""
        count = 0
        while (
            count < len(self.sizes)
            and self.sizes[-1 - count] == 1
            and not self.values[-1 - count].any()
        ):
            count += 1
        kept = slice(-count or None)
        return replace(
            self, sizes=self.sizes[kept], jumps=self.jumps[kept], values=self.values[kept]
        )

    def goes_right(self) -> NDArray[np.bool_]:
        """By split and bin."""
        return np.unpackbits(self.rights, axis=1, bitorder="little").astype(bool)


def constant(bins: Bins, base: Floats) -> Forest:
    return Forest(
        bins,
        quantised(base),
        sizes=np.zeros(0, np.intp),
        jumps=np.zeros(0, np.uint16),
        columns=np.zeros(0, np.int32),
        rights=np.zeros((0, BINS // 8), np.uint8),
        values=np.zeros((0, len(base)), np.float32),
    )
