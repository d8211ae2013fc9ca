"""Finds a column's kind, range and categories from one noisy histogram that is summed over sites.

Its cells depend on no data. A number counts on three grids, each finer than the last, and a finer
one is read only within cells that stand out of the noise. A word counts under its hash, so no
category is ever named.
"""

import math
from typing import NamedTuple

import numpy as np

from fedloom.data.columns import Cells, Words
from fedloom.data.rows import Floats, Indices, Mask
from fedloom.data.schema import BUCKETS, MAX_CATEGORIES, Column, Kind, encoding

# A magnitude is a float's exponent and its first nine bits, from 2^-32 to 2^64. Zero has its own.
_SMALLEST, _LARGEST, _DROPPED_BITS = 2.0**-32, np.nextafter(2.0**64, 0), 43
_FIRST = 256
_OFFSET = (int(np.float64(_SMALLEST).view(np.int64)) >> _DROPPED_BITS) - _FIRST
_REACH = 193  # half octaves, to each side of zero
_SHIFTS, _WEIGHTS = (8, 5, 0), np.sqrt([0.6, 0.25, 0.15])  # of the grids; the squares add up to 1
_FINE_CELLS = 2048  # the finer grids wrap around
_ENOUGH = (12, 6)  # cells, with which the next grid is not read
_SIZES = [1, BUCKETS, 2 * _REACH - 1, 2 * _REACH - 1, _FINE_CELLS, _FINE_CELLS]
LENGTH = sum(_SIZES)
# In deviations of the noise. One false cell far out would spoil a column's range.
_SURE, _LIKELY, _PLAUSIBLE = 4.5, 3.7, 2.2


class _Histogram(NamedTuple):
    missing: Floats
    category: Floats
    number: Floats
    date: Floats
    fine: Floats
    finest: Floats


class _Cell(NamedTuple):
    level: int
    place: int  # signed
    rows: float

    @property
    def ends(self) -> tuple[float, float]:
        """The one nearer to zero first."""
        bits = [(abs(self.place) + k << _SHIFTS[self.level]) + _OFFSET for k in (0, 1)]
        near, far = (np.array(bits) << _DROPPED_BITS).view(np.float64) * np.sign(self.place)
        return float(near), float(far)


def histogram(cells: Cells, rows: Mask) -> Floats:
    """Each of `rows` adds a vector of length 1."""
    whole = np.zeros(LENGTH)
    parts = _parts(whole)
    if isinstance(cells, Words):
        buckets = encoding.buckets(cells)[cells.codes[rows]]
        parts.category[:] = np.bincount(buckets[buckets >= 0], minlength=BUCKETS)
        parts.missing[0] = np.count_nonzero(buckets < 0)
        return whole
    values = cells.at(rows)
    parts.missing[0], values = np.isnan(values).sum(), values[~np.isnan(values)]
    bits = np.abs(values).clip(_SMALLEST, _LARGEST).view(np.int64)
    magnitudes, signs = (bits >> _DROPPED_BITS) - _OFFSET, np.sign(values).astype(np.int64)
    grids = (getattr(parts, cells.kind), parts.fine, parts.finest)
    for grid, shift, weight in zip(grids, _SHIFTS, _WEIGHTS, strict=True):
        places = _index(signs * (magnitudes >> shift), grid)
        grid[:] = weight * np.bincount(places, minlength=len(grid))
    return whole


def found(name: str, noisy: Floats, noise: float, knots: int) -> Column | None:
    """None if too little stands out of the noise, whose deviation is `noise`."""
    parts = _parts(noisy / noise)
    kinds: dict[Kind, float] = {
        "category": parts.category[parts.category > _SURE].sum(),
        "number": parts.number[_sure(parts.number)].sum() / _WEIGHTS[0],
        "date": parts.date[_sure(parts.date)].sum() / _WEIGHTS[0],
    }
    kind, flags = max(kinds, key=kinds.__getitem__), bool(parts.missing[0] > _LIKELY)
    if kinds[kind] <= 0:
        return None
    if kind == "category":
        ranked = np.argsort(-parts.category)[:MAX_CATEGORIES]
        kept = np.sort(ranked[parts.category[ranked] > _LIKELY])
        shares = parts.category[kept] / (parts.category[kept].sum() + flags * parts.missing[0])
        return Column(
            name=name,
            kind=kind,
            categories=tuple(map(str, kept)),
            hashed=True,
            flags_missing=flags,
            shares=tuple(shares.round(4).tolist()),
        )
    cells = _coarse(getattr(parts, kind))
    for enough, grid in zip(_ENOUGH, (parts.fine, parts.finest), strict=True):
        if len(cells) < enough:
            cells = [child for cell in cells for child in _split(cell, grid, parts)]
    return _numeric(name, kind, cells, knots).model_copy(update={"flags_missing": flags})


def within(name: str, kind: Kind, low: float, high: float, knots: int) -> Column:
    """A column whose range is declared."""
    return Column(
        name=name,
        kind=kind,
        mean=(low + high) / 2,
        deviation=(high - low) / math.sqrt(12),
        bounds=(low, high),
        knots=tuple(np.linspace(low, high, knots).tolist()) if knots > 2 else (),
    )


def _parts(whole: Floats) -> _Histogram:
    return _Histogram(*np.split(whole, np.cumsum(_SIZES)[:-1]))


def _index(places: Indices, grid: Floats) -> Indices:
    return (places + len(grid) // 2) % len(grid)


def _sure(grid: Floats) -> Mask:
    """By itself or, as in a long tail, together with its neighbours."""
    together = np.convolve(grid.clip(max=_LIKELY), np.ones(5), "same") / math.sqrt(5)
    return (grid > _SURE) | (together > _SURE) & (grid > 1)


def _coarse(grid: Floats) -> list[_Cell]:
    kept = _sure(grid)
    for _ in range(2):
        kept |= (np.convolve(kept, np.ones(5), "same") > 0) & (grid > _PLAUSIBLE)
    kept[len(grid) // 2] |= grid[len(grid) // 2] > _PLAUSIBLE + 0.5  # zero is common anywhere
    return [_Cell(0, int(k) - len(grid) // 2, grid[k] / _WEIGHTS[0]) for k in np.flatnonzero(kept)]


def _split(cell: _Cell, grid: Floats, parts: _Histogram) -> list[_Cell]:
    """Its cells on `grid`, if those that stand out hold most of its rows."""
    level = 1 if grid is parts.fine else 2
    if not cell.place or cell.level != level - 1:
        return [cell]
    count = 2 ** (_SHIFTS[cell.level] - _SHIFTS[level])
    places = np.sort(np.sign(cell.place) * (abs(cell.place) * count + np.arange(count)))
    seen = grid[_index(places, grid)]
    kept = seen > _PLAUSIBLE + 0.4 * level
    if seen[kept].sum() / _WEIGHTS[level] < 0.7 * cell.rows:
        return [cell]
    shares = seen[kept] / seen[kept].sum()
    return [_Cell(level, int(p), s * cell.rows) for p, s in zip(places[kept], shares, strict=True)]


def _numeric(name: str, kind: Kind, cells: list[_Cell], knots: int) -> Column:
    ends, rows = np.array([cell.ends for cell in cells]), np.array([cell.rows for cell in cells])
    middles = ends.mean(axis=1)
    mean = float(np.average(middles, weights=rows))
    squares = (middles - mean) ** 2 + np.diff(ends)[:, 0] ** 2 / 12
    deviation = math.sqrt(np.average(squares, weights=rows))
    # Even steps of the root of the rows, so that a common value leaves knots for the tail.
    roots = np.sqrt(rows).cumsum() - np.sqrt(rows) / 2
    steps = np.linspace(roots[0], roots[-1], knots)
    places = np.unique(middles[np.abs(roots - steps[:, None]).argmin(axis=1)])
    # The tails were too thin to see. A quarter of the range more keeps some of them.
    low, high = ends.min(), ends.max()
    margin = (high - low) / 4
    return Column(
        name=name,
        kind=kind,
        mean=mean,
        # All that shows of a rare flag is its common value.
        deviation=deviation if len(cells) > 1 else max(deviation, abs(mean) / 100),
        bounds=(low - margin, high + margin),
        knots=tuple(places.tolist()) if len(places) > 2 else (),
    )
