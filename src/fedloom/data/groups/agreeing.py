"""Groups of which the sites' names alone show that each holds the floor of held-out rows."""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from fedloom import limits
from fedloom.config.reporting import MAX_GROUPS
from fedloom.data.groups import MISSING, Grouping, OwnGroups
from fedloom.errors import InputError

_MOST_BANDS, _MOST_CODES = 6, 8
Spans = list[tuple[float, float, int]]


def grouping(column: str, given: Sequence[OwnGroups], edges: Sequence[float]) -> Grouping | None:
    """None if not even two groups can be shown."""
    words = sum((Counter(own.words) for own in given), Counter[str]())
    spans = [
        (-math.inf if low is None else low, math.inf if high is None else high, held)
        for own in given
        for low, high, held in own.spans
    ]
    if spans and words.keys() - {MISSING}:
        raise InputError(f"report_by: '{column}' holds numbers at some sites, and words at others.")
    whole, numeric = all(own.whole for own in given if own.spans), bool(spans)
    lows = {low for low, high, _ in spans}
    if not edges and whole and len(lows) <= _MOST_CODES and all(b - a == 1 for a, b, _ in spans):
        for low, _, held in spans:
            words[f"{low:.0f}"] += held
        spans = []
    cuts = _cuts(spans, MAX_GROUPS * limits.MAX_ROWS if edges else _MOST_BANDS + 1)
    bands = list(itertools.pairwise([-math.inf, *cuts, math.inf])) if cuts else []
    kept = sorted(
        (word for word, held in words.most_common(MAX_GROUPS) if held >= limits.MIN_ROWS),
        key=lambda word: (word == MISSING, float(word or 0) if numeric else word),
    )
    names = [*(band_name(*band, whole=whole) for band in bands), *(w or "missing" for w in kept)]
    sizes = [*(_inside(spans, *band) for band in bands), *(words[word] for word in kept)]
    if words.total() - sum(words[word] for word in kept) >= limits.MIN_ROWS or (
        not cuts and _inside(spans, -math.inf, math.inf) >= limits.MIN_ROWS
    ):
        names.append("all others")
        sizes.append(limits.MAX_ROWS)
    if len(names) < 2:
        return None
    rest = sizes.index(max(sizes))
    return Grouping(
        names=tuple(names), numeric=numeric, edges=tuple(cuts), words=tuple(kept), rest=rest
    )


def band_name(low: float, high: float, *, whole: bool = False) -> str:
    def written(value: float) -> str:
        return f"{value:{',' if abs(value) >= 1e4 else ''}.12g}"

    if math.isinf(low):
        return f"under {written(high)}"
    if math.isinf(high):
        return f"{written(low)} or more"
    if whole and low % 1 == high % 1 == 0:
        return written(low) + f" to {written(high - 1)}" * (high - low > 1)
    return f"{written(low)} to under {written(high)}"


def _cuts(spans: Spans, parts: int) -> list[float]:
    """Each band gets the floor of rows, and one of so many parts of them all."""
    least = max(limits.MIN_ROWS, _inside(spans, -math.inf, math.inf) / parts / 1.5)
    cuts = [-math.inf]
    for edge in sorted({high for _, high, _ in spans}):
        if min(_inside(spans, cuts[-1], edge), _inside(spans, edge, math.inf)) >= least:
            cuts.append(edge)
    return cuts[1:]


def _inside(spans: Spans, start: float, end: float) -> int:
    return sum(held for low, high, held in spans if start <= low and high <= end)
