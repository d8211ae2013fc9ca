"""The coordinator's side: one set of columns, one scaling and one list of classes for all sites."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from fedloom import limits
from fedloom.config.learning import Task
from fedloom.data import spelling
from fedloom.data.schema import (
    MAX_CATEGORIES,
    Column,
    ColumnProfile,
    FeatureProfile,
    Features,
    Kind,
    Moments,
    Target,
    TargetProfile,
)
from fedloom.errors import InputError
from fedloom.names import listed

_CONTENTS: dict[Kind, str] = {"number": "numbers", "category": "words", "date": "dates"}
_FAR = 8  # a change of units is a factor of 10 or more, and samples are noisy
_BINARY = {"0", "1", "no", "yes", "false", "true", "n", "y", "f", "t"}


def agree_features(profiles: Mapping[str, FeatureProfile]) -> tuple[Features, list[str]]:
    """Columns are sorted by name, so that no site's order matters."""
    profiles = dict(sorted(profiles.items()))
    if len(forms := _grouped({site: _form(p) for site, p in profiles.items()})) > 1:
        raise InputError(f"The sites' data differ in form: {_described(forms)}.")
    first = next(iter(profiles.values()))
    if first.layout != "table":
        mixed = any(profile.layout != first.layout for profile in profiles.values())
        return Features(layout="array" if mixed else first.layout, shape=first.shape), []
    by_column: dict[str, dict[str, ColumnProfile]] = defaultdict(dict)
    for site, profile in profiles.items():
        for held in profile.columns:
            by_column[spelling.key(held.name)][site] = held
    notes: list[str] = []
    agreed = (_agree_column(by_column[key], list(profiles), notes) for key in sorted(by_column))
    columns = tuple(column for column in agreed if column)
    if len(columns) > limits.MAX_COLUMNS:
        raise InputError(f"The sites have more than {limits.MAX_COLUMNS:,} columns.")
    missing = sorted(set.intersection(*(set(profile.missing) for profile in profiles.values())))
    width = sum(column.width for column in columns)
    return Features(shape=(width,), columns=columns, missing=tuple(missing)), notes


def agree_target(
    profiles: Mapping[str, TargetProfile], task: Task, name: str | None
) -> tuple[Target, list[str]]:
    profiles = dict(sorted(profiles.items()))
    title = f"The label '{name}'" if name else "The label"
    if task == "regression":
        told = {site: profile.moments for site, profile in profiles.items() if profile.moments}
        if not told:
            raise InputError(f"{title} has under {limits.MIN_ROWS} training values at every site.")
        mean, deviation = _pooled(told.values())
        if not deviation:
            raise InputError(f"{title} has the same value in every row: nothing can be learnt.")
        target = Target(task=task, name=name, mean=mean, deviation=deviation)
        return target, _scale_notes(title, told)
    spellings: dict[str, list[str]] = defaultdict(list)
    totals: Counter[str] = Counter()
    for profile in profiles.values():
        for written, count in profile.counts.items():
            spellings[spelling.value_key(written)].append(written)
            totals[spelling.value_key(written)] += count
    if not 2 <= len(spellings) <= limits.MAX_CLASSES:
        raise InputError(
            f"{title} needs 2 to {limits.MAX_CLASSES:,} classes, but has {len(spellings):,} over "
            "all sites."
        )
    notes = _vocabulary_notes(title, {site: p for site, p in profiles.items() if p.counts})
    order = sorted(spellings, key=lambda k: (float(k) if spelling.is_number(k) else math.inf, k))
    classes = {key: spelling.commonest(spellings[key]) for key in order}
    if rare := [classes[key] for key in order if totals[key] < limits.MIN_ROWS]:
        notes.append(
            f"{title} has under {limits.MIN_ROWS} training rows of {listed(rare[:10])}. If that is "
            "a misspelling, correct it: it counts as a class."
        )
    textual = any(profile.textual for profile in profiles.values())
    return Target(task=task, name=name, classes=tuple(classes.values()), textual=textual), notes


def require_compatible(
    features: Features,
    target: Target,
    feature_profiles: Mapping[str, FeatureProfile],
    target_profiles: Mapping[str, TargetProfile],
) -> None:
    """Raises unless every site can use an earlier model's columns and classes."""
    for site, profile in sorted(feature_profiles.items()):
        if _form(profile) != _form(features):
            raise _incompatible(site, f"has {_form(profile)}, not {_form(features)}")
        kinds = {spelling.key(column.name): column.kind for column in profile.columns}
        for column in features.columns:
            kind = kinds.get(spelling.key(column.name))
            if kind is None:
                raise _incompatible(site, f"lacks the column '{column.name}'")
            if kind not in (column.kind, "empty", "identifier"):
                raise _incompatible(site, f"has no {_CONTENTS[column.kind]} in '{column.name}'")
    known = set(map(spelling.value_key, target.classes))
    for site, labels in sorted(target_profiles.items()):
        if labels.counts if target.task == "regression" else labels.moments:
            raise _incompatible(site, f"has labels that are not for {target.task}")
        if new := [name for name in labels.counts if spelling.value_key(name) not in known]:
            raise _incompatible(site, f"has the new class {listed(new[:10])}")


def _incompatible(site: str, reason: str) -> InputError:
    return InputError(f"The model in start_from does not fit: site '{site}' {reason}.")


def _agree_column(
    held: dict[str, ColumnProfile], sites: list[str], notes: list[str]
) -> Column | None:
    name = spelling.commonest(column.name for column in held.values())
    if reason := _unusable(held):
        notes.append(f"Column '{name}' is left out: {reason}.")
        return None
    if lacking := [site for site in sites if site not in held]:
        raise InputError(
            f"Column '{name}' is at {_sites(list(held))} but not at {_sites(lacking)}. Add it "
            "there, with empty cells if need be, or list it under ignore."
        )
    kind = _kind(name, held)
    if empty := [site for site, column in held.items() if column.kind == "empty"]:
        notes.append(f"Column '{name}' has no values at {_sites(empty)}.")
    flags = sum(column.missing for column in held.values()) >= limits.MIN_ROWS
    if kind == "category":
        categories = _categories(name, held, notes)
        return Column(name=name, kind=kind, categories=categories, flags_missing=flags)
    told = {site: column.moments for site, column in held.items() if column.moments}
    if kind == "number":
        notes += _scale_notes(f"Column '{name}'", told)
    mean, deviation = _pooled(told.values())
    return Column(name=name, kind=kind, mean=mean, deviation=deviation, flags_missing=flags)


def _categories(name: str, held: dict[str, ColumnProfile], notes: list[str]) -> tuple[str, ...]:
    """One site that may name a category is enough: the others then encode it too."""
    counts: Counter[str] = Counter()
    for column in held.values():
        counts.update(column.categories)
    ranked = sorted(counts, key=lambda category: (-counts[category], category))
    if len(ranked) > MAX_CATEGORIES:
        notes.append(f"Column '{name}' keeps its {MAX_CATEGORIES} most frequent categories.")
    named = {site: set(c.categories) for site, c in held.items() if len(c.categories) > 1}
    holders = Counter(category for own in named.values() for category in own)
    lone = [s for s, own in named.items() if len(own) == sum(holders[c] for c in own)]
    if lone and len(named) > 1:
        notes.append(
            f"Column '{name}' has no category at {_sites(lone)} that another site has too. "
            "Check that the sites use the same words, and format.encoding."
        )
    return tuple(sorted(ranked[:MAX_CATEGORIES]))


def _unusable(held: dict[str, ColumnProfile]) -> str | None:
    kinds = {column.kind for column in held.values()}
    if "identifier" in kinds:
        return "it looks like an ID"
    if any(c.moments or c.categories for c in held.values() if c.kind != "empty"):
        return None
    if "category" in kinds:
        return f"it is free text or an ID, or no site has {limits.MIN_ROWS} rows of one category"
    return f"no site has {limits.MIN_ROWS} training values in it"


def _kind(name: str, held: dict[str, ColumnProfile]) -> Kind:
    found = {k: [site for site, column in held.items() if column.kind == k] for k in _CONTENTS}
    kinds = [kind for kind, sites in found.items() if sites]
    if len(kinds) != 1:
        raise InputError(
            f"Column '{name}' holds {_described({_CONTENTS[k]: found[k] for k in kinds})}. Write "
            "it the same way everywhere, or list it under format.categories or ignore."
        )
    return kinds[0]


def _pooled(parts: Iterable[Moments]) -> tuple[float, float]:
    parts = list(parts)
    count = sum(part.count for part in parts)
    mean = math.fsum(part.count * part.mean for part in parts) / count
    squares = math.fsum(p.count * (p.deviation**2 + (p.mean - mean) ** 2) for p in parts)
    deviation = math.sqrt(squares / count)
    # Rounding gives a constant column a tiny deviation, which scaling would blow up.
    return mean, deviation if deviation > 1e-14 * abs(mean) else 0.0


def _scale_notes(title: str, told: Mapping[str, Moments]) -> list[str]:
    """Compares each site with the median site; of two sites, the second with the first."""
    parts = list(told.values())[: 1 if len(told) == 2 else None]
    mean = statistics.median(part.mean for part in parts)
    deviation = statistics.median(part.deviation for part in parts)
    notes = []
    for site, own in told.items():
        narrow, wide = sorted((own.deviation, deviation))
        shifted = abs(own.mean - mean) > 3 * wide > 0
        if shifted or wide > _FAR * narrow > 1e-12 * abs(mean):
            notes.append(
                f"{title} is on another scale at site '{site}': mean {own.mean:.4g} and deviation "
                f"{own.deviation:.4g}, against {mean:.4g} and {deviation:.4g} elsewhere. Check "
                "its units, and whether a number stands for missing (format.missing)."
            )
    return notes


def _vocabulary_notes(title: str, profiles: Mapping[str, TargetProfile]) -> list[str]:
    """Sites may hold different classes, but must not have different names for the same ones."""
    groups: dict[frozenset[str], list[str]] = defaultdict(list)
    for site, profile in profiles.items():
        groups[frozenset(map(spelling.value_key, profile.counts))].append(site)
    if len(groups) < 2:
        return []
    holders = Counter(key for own in groups for key in own)
    lone = [own for own in groups if all(holders[key] == 1 for key in own)]
    found = _described({listed(sorted(own)[:10]): sites for own, sites in groups.items()})
    if _are_two_codings(set(groups)) or any(_is_foreign(own, holders.keys() - own) for own in lone):
        raise InputError(
            f"{title} has other classes at different sites: {found}. Give a class one name "
            "everywhere. If they really are different classes, number them from 0."
        )
    if lone or set(groups) == {frozenset("01"), frozenset("12")}:
        return [f"{title} has other classes at different sites: {found}. Each counts as a class."]
    return []


def _are_two_codings(groups: set[frozenset[str]]) -> bool:
    """As yes/no beside 1/0, even where a site has only one of its two."""
    classes = frozenset[str]().union(*groups)
    binary = max(map(len, groups)) <= 2 < len(classes) and classes <= _BINARY
    return binary or groups == {frozenset({"-1", "1"}), frozenset({"0", "1"})}


def _is_foreign(own: frozenset[str], others: set[str]) -> bool:
    """Numbers beside words, or as many words as the other sites have but none of theirs."""
    numeric = [all(map(spelling.is_number, names)) for names in (own, others)]
    return numeric[0] != numeric[1] or (not any(numeric) and len(own) == len(others) > 1)


def _form(data: FeatureProfile | Features) -> str:
    if data.layout in ("table", "loader"):
        return f"a {data.layout}"
    return f"arrays with rows of shape {data.shape}"


def _grouped(found: Mapping[str, str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = defaultdict(list)
    for site, description in found.items():
        groups[description].append(site)
    return groups


def _described(groups: Mapping[str, list[str]]) -> str:
    phrases = [f"{description} at {_sites(sites)}" for description, sites in groups.items()]
    return "; ".join(phrases[:10])


def _sites(names: list[str]) -> str:
    more = f" and {len(names) - 10} more" if len(names) > 10 else ""
    return f"{'site' if len(names) == 1 else 'sites'} {listed(names[:10])}{more}"
