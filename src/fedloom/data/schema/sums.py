"""A site's statistics as whole numbers that add up over sites. The coordinator needs no more."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fedloom import seeds
from fedloom.data import spelling
from fedloom.data.schema import ColumnProfile, FeatureProfile, Moments, TargetProfile
from fedloom.methods.tasks import MOST_APART

Sums = Counter[tuple[str, str]]  # by the column's key and the statistic
LABEL = ""  # no column has this key
SITES = (LABEL, "sites")  # each sends a 1, which shows whether masks have cancelled
OCTAVE = 16  # steps in the logarithm of a site's deviation
_UNIT = 2**128  # fixed point: no sum is rounded, so a small deviation survives a large mean


class Spread(NamedTuple):
    mean: float
    deviation: float
    reach: float  # in deviations


def of_features(profile: FeatureProfile) -> Sums:
    sums = Sums()
    for column in profile.columns:
        own = {
            "missing": column.missing,
            "judged": int(column.gives_label is not None),
            "gives label": int(bool(column.gives_label)),
            **{f"={category}": count for category, count in column.categories.items()},
            **_powers(column.moments),
        }
        key = spelling.key(column.name)
        sums.update({(key, statistic): value for statistic, value in own.items()})
    return sums


def of_target(profile: TargetProfile) -> Sums:
    sums = Sums({(LABEL, name): value for name, value in _powers(profile.moments).items()})
    for place, moments in enumerate(profile.each):
        sums.update({(of_value(place), name): value for name, value in _powers(moments).items()})
    for name, count in profile.counts.items():
        sums[LABEL, f"={profile.key(name)}"] += count
    return sums


def of_value(place: int) -> str:
    """The key of one value of a target that has a shape. No column's has a tab."""
    return f"\t{place}"


def of_site(features: FeatureProfile | None, target: TargetProfile | None) -> Sums:
    parts = of_features(features or FeatureProfile()), of_target(target or TargetProfile())
    return added([*parts, Sums({SITES: 1})])


def names_of_features(profile: FeatureProfile) -> FeatureProfile:
    """The profile without its numbers."""
    columns = tuple(
        ColumnProfile(
            name=column.name,
            kind=column.kind,
            sentinels=column.sentinels,
            categories=dict.fromkeys(sorted(column.categories), 0),
        )
        for column in profile.columns
    )
    return profile.model_copy(update={"columns": columns})


def names_of_target(profile: TargetProfile) -> TargetProfile:
    names = dict.fromkeys(sorted(profile.counts), 0)
    return profile.model_copy(update={"counts": names, "moments": None, "each": ()})


def statistics_of(
    features: Sequence[FeatureProfile], targets: Sequence[TargetProfile]
) -> dict[str, tuple[str, ...]]:
    """All that sites with these names can send, by column, for the columns that all have."""
    # Of two sites, the sums of the scales would tell both deviations, and with them both means.
    scales = [f"scale {power}" for power in range(3) if len(features) > 2]
    numbers = {*(f"power {power}" for power in range(5)), *scales}
    found: dict[str, set[str]] = defaultdict(lambda: {"missing", "judged", "gives label"})
    holders = Counter[str]()
    for column in (column for profile in features for column in profile.columns):
        holders[key := spelling.key(column.name)] += 1
        found[key] |= {f"={category}" for category in column.categories}
        found[key] |= numbers if column.kind in ("number", "date") else set()
    classes = {f"={target.key(name)}" for target in targets for name in target.counts}
    shared = {key: names for key, names in found.items() if holders[key] == len(features)}
    shared[LABEL] = {SITES[1], *(classes or numbers)}
    for shape in {target.shaped.shape for target in targets if target.shaped}:
        if shape is not None and math.prod(shape) <= MOST_APART:
            shared |= dict.fromkeys(map(of_value, range(math.prod(shape))), numbers)
    return {key: tuple(sorted(names)) for key, names in sorted(shared.items())}


def is_power(statistic: str) -> bool:
    return statistic.startswith("power")


def added(parts: Iterable[Sums]) -> Sums:
    total = Sums()
    for part in parts:
        total.update(part)  # `+` would drop negative sums
    return total


def rows_of(sums: Sums, key: str, category: str) -> int:
    return sums[key, f"={category}"]


def spread(sums: Sums, key: str) -> Spread | None:
    n, first, second, third, fourth = (sums[key, f"power {power}"] for power in range(5))
    if not n:
        return None
    squares = n * second - first**2
    mean, deviation = first / (n * _UNIT), math.isqrt(squares) / (n * _UNIT)
    if deviation <= 1e-14 * abs(mean):  # rounding gives a constant column a tiny one
        return Spread(mean, 0.0, 0.0)
    fourths = n**3 * fourth - 4 * n**2 * first * third + 6 * n * first**2 * second - 3 * first**4
    # Four times the kurtosis is 16 for a bell curve, and far beyond the end of any long tail.
    return Spread(mean, deviation, float(max(16, 4 * fourths // squares**2)))


def _powers(moments: Moments | None) -> dict[str, int]:
    """Sums of the values' powers, as if they were hardly skewed, and of their scale's logarithm."""
    if moments is None:
        return {}
    mean, variance = round(moments.mean * _UNIT), round(moments.deviation * _UNIT) ** 2
    # A third moment that only this site knows. With none, exact sums of two sites could be solved.
    third = (seeds.derive(moments.mean.hex(), moments.deviation.hex()) - 2**62) * math.isqrt(
        variance
    ) ** 3 >> 63
    means = (
        1,
        mean,
        mean**2 + variance,
        mean**3 + 3 * mean * variance + third,
        mean**4 + 6 * mean**2 * variance + 4 * mean * third + moments.kurtosis * variance**2,
    )
    sums = {f"power {power}": moments.count * value for power, value in enumerate(means)}
    if moments.deviation > 1e-12 * abs(moments.mean):
        scale = round(OCTAVE * math.log2(moments.deviation))
        sums |= {f"scale {power}": scale**power for power in range(3)}
    return sums
