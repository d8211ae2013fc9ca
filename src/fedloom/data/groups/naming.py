"""A site's rows by the columns of `report_by`."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedloom import limits
from fedloom.data.columns import Cells, Numbers
from fedloom.data.groups import MISSING, Grouping, OwnGroups
from fedloom.data.rows import Floats, Indices, Mask
from fedloom.data.schema import MAX_CATEGORIES, MAX_TEXT
from fedloom.errors import InputError

_ALIKE = 0.9  # the correlation from which two groups are taken for nearly the same rows


def own_groups(
    owner: str,
    columns: Mapping[str, Cells],
    edges: Mapping[str, Sequence[float]],
    held: Sequence[Mask],
) -> dict[str, OwnGroups]:
    """`held` has a mask for each fold, and the fewest count, so that all folds get one grouping."""
    found, members = {}, {}
    for column, cells in columns.items():
        if edges[column] and not isinstance(cells, Numbers) and not cells.is_empty:
            raise InputError(f"{owner}: report_by cuts '{column}' into bands, but it holds words.")
        named = list(itertools.islice(_shared(cells, edges[column]), MAX_CATEGORIES))
        counts = {key: min(int(rows[mask].sum()) for mask in held) for key, rows in named}
        members[column] = [rows for _, rows in named]
        found[column] = OwnGroups(
            words={key: count for key, count in counts.items() if isinstance(key, str)},
            spans=tuple((*key, count) for key, count in counts.items() if isinstance(key, tuple)),
            whole=isinstance(cells, Numbers) and _are_whole(_values(cells)),
        )
    for first, second in itertools.combinations(members, 2):
        if any(_nearly_same(*x, held) for x in itertools.product(members[first], members[second])):
            raise InputError(
                f"{owner}: a group by '{first}' and one by '{second}' differ in under "
                f"{limits.MIN_ROWS} held-out rows, which comparing their figures would single "
                "out. Keep one of the two in report_by."
            )
    return found


def membership(cells: Cells, grouping: Grouping) -> Indices:
    """Each row's group, or -1 if it fits none."""
    first = len(grouping.edges) + bool(grouping.edges)
    places = {word: first + n for n, word in enumerate(grouping.words)}
    if not isinstance(cells, Numbers):
        found: Indices = np.array([places.get(k, -1) for k in cells.keys.to_pylist()])[cells.codes]
        return found
    values = _values(cells)
    found = np.searchsorted(grouping.edges, values, "right") - (not grouping.edges)
    for word, place in places.items() if grouping.numeric else ():
        found[values == float(word or "nan")] = place
    return np.where(np.isnan(values), places.get(MISSING, -1), found)


def _shared(
    cells: Cells, edges: Sequence[float]
) -> Iterator[tuple[str | tuple[float | None, float | None], Mask]]:
    """The commonest first."""
    if not isinstance(cells, Numbers):
        words = cells.keys.to_pylist()
        found = ((words[code], rows) for code, rows in _common(cells.codes))
        yield from ((word, rows) for word, rows in found if len(word) <= MAX_TEXT)
        return
    values = _values(cells)
    known = ~np.isnan(values)
    if (~known).sum() >= limits.MIN_ROWS:
        yield MISSING, ~known
    if edges:
        ends = [None, *edges, None]
        for band, rows in _common(np.where(known, np.searchsorted(edges, values, "right"), np.nan)):
            yield (ends[int(band)], ends[int(band) + 1]), rows
    elif known.any():
        step = _step(values[known])
        for cell, rows in _common(np.floor(values / step + 1e-9)):
            low, high = (float(f"{(cell + end) * step:.12g}") for end in (0, 1))
            yield (low, high), rows & (low <= values) & (values < high)


def _common(codes: Floats | Indices) -> Iterator[tuple[int, Mask]]:
    distinct, counts = np.unique(codes[codes == codes], return_counts=True)
    for place in np.argsort(-counts, kind="stable"):
        if counts[place] >= limits.MIN_ROWS:
            yield distinct[place].item(), codes == distinct[place]


def _step(values: Floats) -> float:
    """1, 5, 10, 50 and so on, so that one site's spans nest in another's."""
    low, high = np.quantile(values, [0.25, 0.75])
    spread = float(high - low) or float(values.std()) or 1.0
    power = 10.0 ** math.floor(math.log10(spread))
    return max(power * (5 if spread >= 5 * power else 1), float(_are_whole(values)))


def _values(cells: Numbers) -> Floats:
    """Of dates, the year."""
    values = cells.at()
    if cells.kind != "date":
        return values
    years = np.floor(np.nan_to_num(values)).astype("datetime64[D]").astype("datetime64[Y]")
    return np.where(np.isnan(values), np.nan, years.astype(np.int64) + 1970)


def _are_whole(values: Floats) -> bool:
    return not (values % 1 > 0).any()


def _nearly_same(first: Mask, second: Mask, held: Sequence[Mask]) -> bool:
    """Or one is nearly all but the other."""
    shares = first.mean(), second.mean()
    spread = math.sqrt(math.prod(share * (1 - share) for share in shares))
    together = (first & second).mean() - math.prod(shares)
    if abs(together) <= _ALIKE * spread:
        return False
    odd = (first != second) if together > 0 else (first == second)
    return any(0 < odd[mask].sum() < limits.MIN_ROWS for mask in held)
