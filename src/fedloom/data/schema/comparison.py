"""What a site can say of its own columns: by themselves, beside the total, and beside a model."""

import json
import math
import re
from collections.abc import Iterable, Iterator

from fedloom.data import spelling
from fedloom.data.schema import (
    MAX_DEVIATIONS,
    Column,
    FeatureProfile,
    Features,
    Moments,
    TargetProfile,
    sums,
)
from fedloom.data.schema.sums import Spread, Sums

_FAR = 8  # a change of units is a factor of 10 or more, and samples are noisy
_SCALE_NOTE = re.compile(
    r"Column '(.*)' is on another scale at site '(.*)': (its values [a-z ]+\.)"
)


def missing_advice(column: str, *values: float) -> str:
    shown = [f"{value:.15g}" for value in values] or ["NUMBER"]
    name = column if column.isidentifier() else json.dumps(column, ensure_ascii=False)
    setting = f"format: {{missing: {{{name}: [{', '.join(shown)}]}}}}"
    return f"If {' or '.join(shown) if values else 'a number'} stands for no value, set {setting}."


def giveaway_notes(columns: Iterable[str]) -> list[str]:
    return [
        f"Column '{name}' gives the label away. If it is known only after the outcome, list it "
        "under ignore."
        for name in columns
    ]


def wild_notes(owner: str, profile: FeatureProfile) -> list[str]:
    if not (wild := [column for column in profile.columns if column.wild]):
        return []
    where = ", ".join(f"{column.wild:,} in '{column.name[:100]}'" for column in wild[:10])
    more = f", and some in {len(wild) - 10:,} more columns" * (len(wild) > 10)
    return [
        f"{owner} has values far from the rest of their column: {where}{more}. They count as "
        "missing unless other sites have the like, or the model is of trees. "
        + missing_advice(wild[0].name)
    ]


def columns_beside_total(
    site: str, profile: FeatureProfile, features: Features, total: Sums
) -> Iterator[str]:
    columns = {spelling.key(column.name): column for column in features.columns}
    own = sums.of_features(profile)
    others = _less(total, own)
    for held in profile.columns:
        if (column := columns.get(key := spelling.key(held.name))) is None:
            continue
        if held.kind == "number":
            yield from _beside_others(site, column.name, held.moments, own, others, key)
        theirs = {name for name in column.categories if sums.rows_of(others, key, name)}
        if min(len(held.categories), len(theirs)) > 1 and not any(
            sums.rows_of(others, key, name) for name in held.categories
        ):
            yield (
                f"Column '{column.name}' has no category at site '{site}' that another site has "
                "too. Check that the sites use the same words, and format.encoding."
            )


def label_beside_total(site: str, name: str, profile: TargetProfile, total: Sums) -> Iterator[str]:
    own = sums.of_target(profile)
    yield from _beside_others(site, name, profile.moments, own, _less(total, own), sums.LABEL)


def columns_beside_model(site: str, profile: FeatureProfile, features: Features) -> Iterator[str]:
    own = {spelling.key(column.name): column.moments for column in profile.columns}
    for column in features.columns:
        yield from beside_model(f"at site '{site}'", own.get(spelling.key(column.name)), column)


def beside_model(place: str, own: Moments | None, column: Column) -> Iterator[str]:
    if own is None or not column.deviation:
        return
    seen = Spread(column.mean, column.deviation, column.reach or MAX_DEVIATIONS)
    # A small sample of a long tail has too small a deviation.
    far = max(_FAR, seen.reach / 2)
    rescaled = own.deviation > 1e-12 * abs(own.mean) and not (
        1 / far < own.deviation / seen.deviation < far
    )
    if _is_shifted(own, seen) or (rescaled and column.kind == "number"):
        yield _scale_note(column.name, place, own, seen, "in the model")


def on_another_scale(notes: Iterable[str]) -> dict[str, dict[str, str]]:
    """By site and column, the notes of `_scale_note` as a verdict on the site."""
    found: dict[str, dict[str, str]] = {}
    for match in filter(None, map(_SCALE_NOTE.match, notes)):
        column, site, how = match.groups()
        verdict = f"Its '{column}' is on another scale: {how} Check its units."
        found.setdefault(site, {})[column] = verdict
    return found


def _scale_note(name: str, place: str, own: Moments, rest: Spread, there: str) -> str:
    """It may leave the site, so it gives none of its numbers but one that all its rows share."""
    constant = [own.mean] * (not own.deviation)
    if _is_shifted(own, rest):
        how = "are far higher" if own.mean > rest.mean else "are far lower"
    else:
        how = "vary far more" if own.deviation > rest.deviation else "vary far less"
    return (
        f"Column '{name}' is on another scale {place}: its values {how} than {there}. "
        f"Check its units. {missing_advice(name, *constant)}"
    )


def _beside_others(
    site: str, name: str, moments: Moments | None, own: Sums, others: Sums, key: str
) -> Iterator[str]:
    if moments is None or (rest := sums.spread(others, key)) is None:
        return
    sites, first, second = (others[key, f"scale {power}"] for power in range(3))
    if sites <= 0 < rest.deviation:  # the one other site's is that of the rest
        sites, first = 1, round(sums.OCTAVE * math.log2(rest.deviation))
        second = first**2
    distance = abs(sites * own[key, "scale 1"] - first) * own[key, "scale 0"]
    # One odd site pulls the others' mean scale too, but by no more than it scatters them.
    scatter = math.sqrt(max(0, sites * second - first**2))
    octave = sites * sums.OCTAVE
    rescaled = distance > max(octave * math.log2(_FAR), 1.5 * octave + scatter)
    if rescaled or _is_shifted(moments, rest):
        yield _scale_note(name, f"at site '{site}'", moments, rest, "elsewhere")


def _is_shifted(own: Moments, rest: Spread) -> bool:
    return abs(own.mean - rest.mean) > 3 * max(own.deviation, rest.deviation) > 0


def _less(total: Sums, own: Sums) -> Sums:
    others = total.copy()
    others.subtract(own)
    return others
