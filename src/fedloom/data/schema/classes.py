"""One list of classes for all sites, from the names that each has and the total of their rows."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from fedloom import limits
from fedloom.data import spelling
from fedloom.data.schema import sums
from fedloom.errors import InputError
from fedloom.names import at_sites, listed

_BINARY = {"0", "1", "no", "yes", "false", "true", "n", "y", "f", "t"}


def agree(
    title: str, names: Mapping[str, Sequence[str]], total: sums.Sums, declared: Sequence[str]
) -> tuple[tuple[str, ...], list[str]]:
    key_of = spelling.cased_key if spelling.differ_by_case(declared) else spelling.value_key
    spellings: dict[str, list[str]] = defaultdict(list)
    for own in names.values():
        for written in own:
            spellings[key_of(written)].append(written)
    if not 2 <= len(spellings) <= limits.MAX_CLASSES:
        raise InputError(
            f"{title} needs 2 to {limits.MAX_CLASSES:,} classes, but has {len(spellings):,} over "
            "all sites."
        )
    order = sorted(spellings, key=lambda k: (float(k) if spelling.is_number(k) else math.inf, k))
    classes = tuple(declared or (spelling.commonest(spellings[key]) for key in order))
    notes = [] if declared else _vocabulary_notes(title, names)
    rows = {name: sums.rows_of(total, sums.LABEL, key_of(name)) for name in classes}
    if rare := [name for name in classes if rows[name] < limits.MIN_ROWS]:
        notes.append(
            f"{title} has under {limits.MIN_ROWS} training rows of {listed(rare[:10])}. If that is "
            "a misspelling, correct it, or merge it with another class under classes."
        )
    return classes, notes


def _vocabulary_notes(title: str, names: Mapping[str, Sequence[str]]) -> list[str]:
    """Sites may hold different classes, but must not have different names for the same ones."""
    groups: dict[frozenset[str], list[str]] = defaultdict(list)
    for site, held in names.items():
        groups[frozenset(map(spelling.value_key, held))].append(site)
    if len(groups) < 2:
        return []
    holders = Counter(key for own in groups for key in own)
    lone = [own for own in groups if all(holders[key] == 1 for key in own)]
    found = at_sites({listed(sorted(own)[:10]): sites for own, sites in groups.items()})
    if _are_two_codings(set(groups)) or any(_is_foreign(own, holders.keys() - own) for own in lone):
        raise InputError(
            f"{title} has other classes at different sites: {found}. Say under classes "
            "which are the same, as in classes: {no: [0], yes: [1]}, or list them all there."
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
