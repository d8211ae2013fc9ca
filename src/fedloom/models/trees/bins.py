"""Bins that all sites share, from one summed histogram on a grid that depends on no data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Survey = NDArray[np.uint32]

BINS = 256  # of a column at most. Bin 0 holds the missing cells.
_MAX_EDGES = BINS - 2
_LEAST_ROWS = 3  # between two edges, about
_BLOCK = 1 << 14

# Quarter octaves from 2^-24 to 2^40, of both signs. Zero has a cell to itself.
_POSITIVE = np.ldexp([[1, 1.25, 1.5, 1.75]], np.arange(-24, 40)[:, None]).ravel()
_GRID = np.concatenate([-_POSITIVE[::-1], [0, 2.0**-500], _POSITIVE])
_CELLS = len(_GRID) + 1
SURVEY_LENGTH = 3 * _CELLS + 1


@dataclass(frozen=True, eq=False)
class Bins:
    counts: Ints  # of each column's bins
    is_category: NDArray[np.bool_]
    edges: Floats  # of all numeric columns in turn; a value on an edge belongs below it

    def edges_by_column(self) -> list[Floats]:
        return np.split(self.edges, np.where(self.is_category, 0, self.counts - 2).cumsum()[:-1])


def survey(values: Floats) -> Survey:
    """A site's column as words that can be summed, and may wrap around.

    For each cell of the grid: its rows, and the sums of their values' 8-bit hashes and of those
    squared, which show whether it holds only one value. Last, the values that are not whole.
    """
    values = values[~np.isnan(values)] + 0.0  # which turns -0 into 0
    cells, bits = _rank(np.nextafter(_GRID, -np.inf), values), values.view(np.uint64)
    hashes = ((bits ^ bits >> np.uint64(32)) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(56)
    sums = [np.bincount(cells, hashes**power, _CELLS) for power in range(3)]
    fractions = np.count_nonzero(np.floor(values) != values)
    return np.concatenate([*sums, [fractions]]).astype(np.uint64).astype(np.uint32)


def edges(surveyed: Survey, mean: float, deviation: float) -> Floats:
    """A column's edges, from the sum of the sites' surveys.

    Cells get edges by the root of their rows, so that a common value leaves some for the tail.
    """
    cells = np.flatnonzero(surveyed[:_CELLS])
    if not len(cells):
        return np.zeros(0)
    (rows, hashes, squares), is_whole = surveyed[:-1].reshape(3, -1)[:, cells], not surveyed[-1]
    varied, rows = _are_varied(rows, hashes, squares), rows.astype(float)
    low, high = _bounds(cells, mean, deviation)
    roots = np.sqrt(rows) * varied
    spare = max(_MAX_EDGES - len(cells), 0) * roots / max(roots.sum(), 1)
    pieces = 1 + np.minimum(spare, rows / _LEAST_ROWS).astype(np.intp)
    cell = np.repeat(np.arange(len(cells)), pieces)
    part = (np.arange(len(cell)) - (pieces.cumsum() - pieces)[cell]) / pieces[cell]
    gaps = (np.roll(high, 1) + low) / 2
    found = np.where(
        part > 0, low[cell] + part * (high - low)[cell], np.nextafter(gaps, -np.inf)[cell]
    )
    if is_whole:
        found = np.floor(found) + 0.5
    below = (rows.cumsum() - rows)[cell] + part * rows[cell]
    found = np.unique(found[np.flatnonzero(np.diff(below // _LEAST_ROWS)) + 1])
    kept = np.linspace(0, len(found) - 1, min(len(found), _MAX_EDGES)).round()
    return found[kept.astype(np.intp)]


def typical(surveyed: Survey, mean: float, deviation: float) -> tuple[Floats, Floats]:
    """Rising values that stand for a column's rows, and the rows of each."""
    cells = np.flatnonzero(surveyed[:_CELLS])
    rows, hashes, squares = surveyed[:-1].reshape(3, -1)[:, cells]
    low, high = _bounds(cells, mean, deviation)
    parts = np.where(_are_varied(rows, hashes, squares)[:, None], (np.arange(8) + 0.5) / 8, 0)
    values = (low[:, None] + parts * (high - low)[:, None]).ravel()
    if not surveyed[-1]:
        values = np.maximum(np.floor(values), np.ceil(low).repeat(8))
    return values, rows.repeat(8) / 8


def _are_varied(rows: Survey, hashes: Survey, squares: Survey) -> NDArray[np.bool_]:
    varied: NDArray[np.bool_] = (hashes % rows != 0) | (squares != hashes // rows * hashes)
    return varied


def _bounds(cells: Ints, mean: float, deviation: float) -> tuple[Floats, Floats]:
    """Where each cell's values lie. Years or latitudes fill only a sliver of theirs."""
    # Rounded, since the moments' last digits depend on how the rows are spread over sites.
    deviation = deviation or max(abs(mean), 1.0)
    unit = 2.0 ** math.floor(math.log2(deviation) - 0.3)
    centre, reach = round(mean / unit + 0.1) * unit, math.ceil(4 * deviation / unit + 0.6) * unit
    first, last = centre - reach, centre + reach
    grid = np.concatenate([[min(first, 2 * _GRID[0])], _GRID, [max(last, 2 * _GRID[-1])]])
    low, high = grid[cells], grid[cells + 1]
    narrowed = (high - low > unit) & (low < last) & (high > first)
    return np.where(narrowed, low.clip(min=first), low), np.where(
        narrowed, high.clip(max=last), high
    )


def agreed(columns: Sequence[Floats | int]) -> Bins:
    """From each column's edges, or its number of categories."""
    return Bins(
        counts=np.array([c + 1 if isinstance(c, int) else len(c) + 2 for c in columns], np.intp),
        is_category=np.array([isinstance(c, int) for c in columns], bool),
        edges=np.concatenate([[], *(c for c in columns if not isinstance(c, int))]),
    )


def of_numbers(values: Floats, edges: Floats) -> NDArray[np.uint8]:
    return np.array((_rank(edges, values) + 1) * ~np.isnan(values), np.uint8)


def _rank(edges: Floats, values: Floats) -> NDArray[Any]:
    """How many edges lie below each value. With no branch, it is faster than `searchsorted`."""
    if len(values) < 1024:
        return edges.searchsorted(values)
    levels = len(edges).bit_length()
    padded = np.pad(edges, (0, 2**levels - len(edges)), constant_values=np.inf)
    ranks = np.zeros(len(values), np.intp)
    for start in range(0, len(values), _BLOCK):
        rank, block = ranks[start : start + _BLOCK], values[start : start + _BLOCK]
        for level in reversed(range(levels)):
            above = block > padded[2**level - 1 :: 2 ** (level + 1)].take(rank)
            rank += rank
            rank += above
    return ranks
