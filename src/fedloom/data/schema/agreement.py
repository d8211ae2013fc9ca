"""One set of columns, one scaling and one target for all sites.

Of a single site this reads only names: of its columns and their kinds, and of its categories,
sentinels and classes. Every number comes from the total.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from fedloom import limits
from fedloom.config.learning import Task
from fedloom.data import spelling
from fedloom.data.schema import (
    MAX_CATEGORIES,
    MAX_SENTINELS,
    Column,
    ColumnProfile,
    FeatureProfile,
    Features,
    Kind,
    Target,
    TargetProfile,
    classes,
    comparison,
    sums,
)
from fedloom.data.schema.sums import Sums
from fedloom.errors import InputError
from fedloom.names import at_sites, listed, listed_sites

_CONTENTS: dict[Kind, str] = {"number": "numbers", "category": "words", "date": "dates"}


def agree_features(
    profiles: Mapping[str, FeatureProfile], total: Sums | None = None
) -> tuple[Features, list[str]]:
    """With a `total`, the profiles hold only names, and each site compares itself with it."""
    if total is not None:
        return features_of(profiles, total)
    total = sums.added(map(sums.of_features, profiles.values()))
    features, notes = features_of(profiles, total)
    for site, profile in sorted(profiles.items()):
        notes += comparison.columns_beside_total(site, profile, features, total)
    return features, notes


def agree_target(
    profiles: Mapping[str, TargetProfile],
    task: Task,
    name: str | None,
    declared: Sequence[str] = (),
    total: Sums | None = None,
) -> tuple[Target, list[str]]:
    total = total or sums.added(map(sums.of_target, profiles.values()))
    target, notes = target_of(profiles, total, task, name, declared)
    for site, profile in sorted(profiles.items()):
        notes += comparison.label_beside_total(site, name or "y", profile, total)
    return target, notes


def without_rare_classes(
    target: Target, profiles: Mapping[str, TargetProfile], total: Sums | None
) -> tuple[Target, list[str]]:
    """The weights for a class are made of its rows, so those of a tiny class would show them."""
    total = total or sums.added(map(sums.of_target, profiles.values()))
    held = {profile.key(name) for profile in profiles.values() for name in profile.counts}
    key_of = next(iter(profiles.values())).key
    rare = tuple(
        name
        for name in target.classes
        if (key := key_of(name)) in held and sums.rows_of(total, sums.LABEL, key) < limits.MIN_ROWS
    )
    if not rare:
        return target, []
    kept = tuple(name for name in target.classes if name not in rare)
    why = (
        f"a model could give away the under {limits.MIN_ROWS} training rows of {listed(rare[:10])}"
    )
    if len(kept) < 2:
        raise InputError(f"No two classes are large enough to learn: {why}.")
    left = target.model_copy(update={"classes": kept, "left_out": rare})
    return left, [f"{len(rare):,} class(es) and their rows are left out: {why}."]


def features_of(named: Mapping[str, FeatureProfile], total: Sums) -> tuple[Features, list[str]]:
    """Columns are sorted by name, so that no site's order matters."""
    forms = defaultdict(list)
    for site, profile in sorted(named.items()):
        forms[_form(profile)].append(site)
    if len(forms) > 1:
        raise InputError(f"The sites' data differ in form: {at_sites(forms)}.")
    first = next(iter(named.values()))
    if first.layout != "table":
        mixed = any(profile.layout != first.layout for profile in named.values())
        return Features(layout="array" if mixed else first.layout, shape=first.shape), []
    columns, notes = [], list[str]()
    for key, (name, held) in _by_column(named).items():
        if reason := _unusable(key, held, sorted(named), total):
            notes.append(f"Column '{name}' is left out: {reason}.")
        else:
            columns.append(_column(key, name, held, total, notes))
    if len(columns) > limits.MAX_COLUMNS:
        raise InputError(f"The sites have more than {limits.MAX_COLUMNS:,} columns.")
    missing = sorted(set.intersection(*(set(profile.missing) for profile in named.values())))
    width = sum(column.width for column in columns)
    return Features(shape=(width,), columns=tuple(columns), missing=tuple(missing)), notes


def target_of(
    named: Mapping[str, TargetProfile],
    total: Sums,
    task: Task,
    name: str | None,
    declared: Sequence[str],
) -> tuple[Target, list[str]]:
    title = f"The label '{name}'" if name else "The label"
    if task == "regression":
        if (spread := sums.spread(total, sums.LABEL)) is None:
            raise InputError(f"{title} has under {limits.MIN_ROWS} training values at every site.")
        if not spread.deviation:
            raise InputError(f"{title} has the same value in every row: nothing can be learnt.")
        return Target(task=task, name=name, mean=spread.mean, deviation=spread.deviation), []
    names = {site: list(held.counts) for site, held in sorted(named.items()) if held.counts}
    agreed, notes = classes.agree(title, names, total, declared)
    textual = any(profile.textual for profile in named.values())
    return Target(task=task, name=name, classes=agreed, textual=textual), notes


def giveaways(
    features: Features,
    target_classes: int,
    profiles: Iterable[FeatureProfile],
    total: Sums | None = None,
) -> tuple[str, ...]:
    """With several classes most sites must say so: one may have only two that are far apart."""
    total = total or sums.added(map(sums.of_features, profiles))

    def gives_label(key: str) -> bool:
        return total[key, "gives label"] > (total[key, "judged"] / 2 if target_classes > 2 else 0)

    return tuple(c.name for c in features.columns if gives_label(spelling.key(c.name)))


def earlier_features(features: Features, profiles: Mapping[str, FeatureProfile]) -> list[str]:
    """Raises unless every site can use an earlier model's columns. Returns notes on them."""
    notes: list[str] = []
    for site, profile in sorted(profiles.items()):
        if _form(profile) != _form(features):
            raise _incompatible(site, f"has {_form(profile)}, not {_form(features)}")
        own = {spelling.key(column.name): column for column in profile.columns}
        for column in features.columns:
            if (held := own.get(spelling.key(column.name))) is None:
                raise _incompatible(site, f"lacks the column '{column.name}'")
            if held.kind not in (column.kind, "empty", "identifier"):
                raise _incompatible(site, f"has no {_CONTENTS[column.kind]} in '{column.name}'")
        notes += comparison.columns_beside_model(site, profile, features)
    used = {spelling.key(column.name) for column in features.columns}
    for key, (name, holders) in _by_column(profiles).items():
        if key in used:
            notes += _empty_notes(name, holders)
        else:
            notes.append(f"Column '{name}' is left out: the model in start_from does not use it.")
    return notes


def require_classes(target: Target, profiles: Mapping[str, TargetProfile]) -> None:
    """Raises unless an earlier model knows every site's classes."""
    find = spelling.finder({name: n for n, name in enumerate(target.classes + target.left_out)})
    for site, labels in sorted(profiles.items()):
        if new := [name for name in labels.counts if find(name) is None]:
            raise _incompatible(site, f"has the new class {listed(new[:10])}")


def _incompatible(site: str, reason: str) -> InputError:
    return InputError(f"The model in start_from does not fit: site '{site}' {reason}.")


def _by_column(
    profiles: Mapping[str, FeatureProfile],
) -> dict[str, tuple[str, dict[str, ColumnProfile]]]:
    """By key: the column's name, and what each site that has it says of it."""
    found: dict[str, dict[str, ColumnProfile]] = defaultdict(dict)
    for site, profile in sorted(profiles.items()):
        for column in profile.columns:
            found[spelling.key(column.name)][site] = column
    return {
        key: (spelling.commonest(column.name for column in held.values()), held)
        for key, held in sorted(found.items())
    }


def _unusable(key: str, held: dict[str, ColumnProfile], sites: list[str], total: Sums) -> str:
    kinds = {column.kind for column in held.values()}
    if "identifier" in kinds:
        return "it looks like an ID or a row counter"
    if lacking := [site for site in sites if site not in held]:
        return (
            f"it is at {listed_sites(list(held))} but not at {listed_sites(lacking)}. To use it, "
            "add it there, with empty cells if need be"
        )
    if sums.spread(total, key) or any(c.categories for c in held.values() if c.kind != "empty"):
        return ""
    if "category" in kinds:
        return f"it is free text or an ID, or no site has {limits.MIN_ROWS} rows of one category"
    return f"no site has {limits.MIN_ROWS} training values in it"


def _column(
    key: str, name: str, held: dict[str, ColumnProfile], total: Sums, notes: list[str]
) -> Column:
    kind, flags = _kind(name, held), total[key, "missing"] >= limits.MIN_ROWS
    notes += _empty_notes(name, held)
    missing = total[key, "missing"] * flags
    if spread := sums.spread(total, key):
        sentinels = sorted({value for column in held.values() for value in column.sentinels})
        sentinels = sentinels[:MAX_SENTINELS]
        notes += _sentinel_notes(name, kind, sentinels)
        return Column(
            name=name,
            kind=kind,
            **spread._asdict(),
            sentinels=tuple(sentinels),
            flags_missing=flags or bool(sentinels),
            shares=_shares([total[key, "power 0"]], missing),
        )
    # One site that may name a category is enough: the others then encode it too.
    named = {category for column in held.values() for category in column.categories}
    ranked = sorted(named, key=lambda category: (-sums.rows_of(total, key, category), category))
    if len(ranked) > MAX_CATEGORIES:
        notes.append(f"Column '{name}' keeps its {MAX_CATEGORIES} most frequent categories.")
    categories = tuple(sorted(ranked[:MAX_CATEGORIES]))
    shares = _shares([sums.rows_of(total, key, category) for category in categories], missing)
    return Column(name=name, kind=kind, categories=categories, flags_missing=flags, shares=shares)


def _shares(counts: Sequence[int], missing: int) -> tuple[float, ...]:
    rows = max(sum(counts) + missing, 1)
    return tuple(round(count / rows, 3) for count in counts)


def _empty_notes(name: str, held: dict[str, ColumnProfile]) -> Iterator[str]:
    if empty := [site for site, column in held.items() if column.kind == "empty"]:
        yield f"Column '{name}' has no values at {listed_sites(empty)}."


def _sentinel_notes(name: str, kind: Kind, sentinels: list[float]) -> Iterator[str]:
    if not sentinels:
        return
    is_date = kind == "date"
    shown = (str(np.datetime64(int(v), "D")) if is_date else f"{v:.15g}" for v in sentinels)
    yield (
        f"Column '{name}' often holds {' or '.join(shown)}, far from its other values. The model "
        "can tell such cells apart, and they do not distort the others."
        + ("" if is_date else f" {comparison.missing_advice(name, *sentinels)}")
    )


def _kind(name: str, held: dict[str, ColumnProfile]) -> Kind:
    found = {k: [site for site, column in held.items() if column.kind == k] for k in _CONTENTS}
    kinds = [kind for kind, sites in found.items() if sites]
    if len(kinds) != 1:
        raise InputError(
            f"Column '{name}' holds {at_sites({_CONTENTS[k]: found[k] for k in kinds})}. Write "
            "it the same way everywhere, or list it under format.categories or ignore."
        )
    return kinds[0]


def _form(data: FeatureProfile | Features) -> str:
    if data.layout in ("table", "loader"):
        return f"a {data.layout}"
    return f"arrays with rows of shape {data.shape}"
