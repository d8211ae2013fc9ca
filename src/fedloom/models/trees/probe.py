"""What a round asks the sites to sum, and where each sum lies in the vector that they send."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.models.trees.bins import Bins, Floats, Ints
from fedloom.models.trees.forest import starts

MAX_CELLS = 500_000  # with three 8-byte words each, 12 MB
_SHARE = 0.4  # of the columns, the most that a tree tries in a round
_MOST_COLUMNS = 40
_LEAST_COLUMNS = 3
_CELLS_A_COLUMN = 96  # over all of a tree's leaves: the more leaves, the coarser its bins
_LEAST_BINS = 4
_MOST_CELLS_A_COLUMN = 8192  # categories cannot be merged, so a large tree skips a column of many
# A column is drawn by this power of its past gains. The more columns, the more of them are noise.
_FAVOUR = ((20, 60, 500), (0.1, 0.4, 0.7))


@dataclass(frozen=True, eq=False)
class Probe:
    """Histograms of some columns in each open leaf of each growing tree."""

    trees: Ints  # those that grow, in rising order. A tree's place here is its slot.
    sizes: Ints  # each one's leaves
    is_open: NDArray[np.bool_]  # for each of those leaves, whether it may be split
    mixes: Floats  # slots x outputs: a tree splits on this sum of a row's gradients
    # An entry for each column of each tree, by slot:
    slots: Ints
    columns: Ints
    shifts: Ints  # 2^shift neighbouring bins are merged, from a random phase on
    phases: Ints
    widths: Ints

    @cached_property
    def open_leaves(self) -> Ints:
        return np.diff(starts(self.is_open)[starts(self.sizes)])

    @cached_property
    def entry_starts(self) -> Ints:
        return self.slots.searchsorted(np.arange(len(self.trees) + 1))

    @cached_property
    def cell_starts(self) -> Ints:
        """Of each slot's histograms, which run by open leaf, then column, then bin."""
        return starts(np.diff(starts(self.widths)[self.entry_starts]) * self.open_leaves)

    @property
    def length(self) -> int:
        return int(2 * len(self.is_open) * self.mixes.shape[1] + 3 * self.cell_starts[-1])

    def parts(self, vector: Floats) -> tuple[Floats, Floats]:
        """Views: gradients and hessians by leaf and output; those and the rows by cell."""
        ends = [2 * len(self.is_open) * self.mixes.shape[1], self.length]
        leaves, cells, _ = np.split(vector, ends)
        return leaves.reshape(2, len(self.is_open), -1), cells.reshape(3, -1)

    def histograms(self) -> tuple[Ints, Ints]:
        """The leaf and the entry of each histogram, in the order of the cells."""
        slots = np.repeat(np.arange(len(self.trees)), self.open_leaves)
        counts = np.diff(self.entry_starts)[slots]
        offsets = np.repeat(self.entry_starts[slots] - starts(counts)[:-1], counts)
        return np.repeat(np.flatnonzero(self.is_open), counts), np.arange(len(offsets)) + offsets


def merged(bins: NDArray[Any], shifts: NDArray[Any], phases: NDArray[Any]) -> NDArray[Any]:
    """Each bin's cell. The missing cells' bin stays apart."""
    cells: NDArray[Any] = np.minimum(bins, 1) * phases
    cells += bins
    cells >>= shifts
    return cells


def draw(
    trees: Ints,
    sizes: Ints,
    is_open: NDArray[np.bool_],
    *,
    bins: Bins,
    outputs: int,
    merits: Floats,
    rng: np.random.Generator,
) -> Probe:
    """`merits` is each column's past gain, against the average."""
    open_leaves = np.diff(starts(is_open)[starts(sizes)])
    most = min(_SHARE * len(merits), _MOST_COLUMNS)
    wanted = (_LEAST_COLUMNS + (rng.random(len(trees)) * most).astype(np.intp)) * (open_leaves > 0)
    odds = np.interp(len(merits), *_FAVOUR) * np.log(merits + 0.02)
    odds = odds + rng.gumbel(size=(len(trees), len(merits)))
    ranked = np.argsort(-odds, axis=1, kind="stable")
    slots, ranks = np.nonzero(np.arange(len(merits)) < wanted[:, None])
    columns, leaves = ranked[slots, ranks], open_leaves[slots]

    coarseness = bins.counts[columns] / np.maximum(_CELLS_A_COLUMN / leaves, _LEAST_BINS)
    shifts = np.ceil(np.log2(coarseness)).clip(min=0).astype(np.intp) * ~bins.is_category[columns]
    phases = 2**shifts - 1 + rng.integers(2**shifts)
    widths = merged(bins.counts[columns] - 1, shifts, phases) + 1

    cells = widths * leaves
    by_need = np.argsort(ranks / wanted[slots], kind="stable")
    by_need = by_need[(cells <= np.maximum(_MOST_CELLS_A_COLUMN, 8 * leaves))[by_need]]
    kept = np.sort(by_need[cells[by_need].cumsum() <= MAX_CELLS])
    # Half of the classes against the others.
    mixes = np.where(rng.random((len(trees), outputs)).argsort(axis=1) < outputs / 2, 1.0, -1.0)
    entries = (part[kept] for part in (slots, columns, shifts, phases, widths))
    return Probe(trees, sizes, is_open, mixes, *entries)
