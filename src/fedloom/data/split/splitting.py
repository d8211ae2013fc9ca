"""One table into the files of several sites, and the federation file that trains on them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from fedloom import limits, seeds
from fedloom.config.files import FileFormat
from fedloom.config.learning import Task
from fedloom.data.predictions import write_csv
from fedloom.data.rows import Indices, Mask, Request
from fedloom.data.spelling import is_number, key, tidy, value_key
from fedloom.data.split import dealing, respelling
from fedloom.data.split.dealing import Groups
from fedloom.data.tables import TableRows
from fedloom.errors import InputError
from fedloom.names import COORDINATOR, listed, slug

FEDERATION_FILE = "federation.yaml"


@dataclass(frozen=True, kw_only=True)
class SplitPlan:
    label: str
    name: str = "split"
    task: Task = "classification"
    classes: tuple[str, ...] = ()
    mode: str = "horizontal"
    sites: int | None = None  # 3, unless `by` decides
    by: str | None = None  # one site for each value of this column
    skew: float | None = None  # a Dirichlet concentration: the smaller, the more the sites differ
    overlap: float | None = None  # the share of rows that every site holds; the rest have one
    test: float = 0.0
    id: str | None = None
    ignore: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    format: FileFormat = field(default_factory=FileFormat)
    seed: int = 0

    def __post_init__(self) -> None:
        rules = {
            "mode is horizontal, vertical or hybrid": self.mode in dealing.OVERLAPS,
            "task is classification or regression": self.task in ("classification", "regression"),
            f"sites is 1 to {limits.MAX_SITES}": self.sites is None
            or 1 <= self.sites <= limits.MAX_SITES,
            "skew is above 0": self.skew is None or 0 < self.skew < np.inf,
            "test is at least 0 and under 1": 0 <= self.test < 1,
            "classes needs task classification": self.task == "classification" or not self.classes,
            "seed is at least 0": self.seed >= 0,
            "overlap is above 0 and at most 1": self.overlap is None or 0 < self.overlap <= 1,
            "overlap needs mode vertical or hybrid": self.mode != "horizontal" or not self.overlap,
            "by decides the sites, so sites and skew do not go with it": not self.by
            or (self.sites is None and self.skew is None),
            "by and skew do not go with mode vertical": self.mode != "vertical"
            or not (self.by or self.skew),
        }
        if broken := [rule for rule, holds in rules.items() if not holds]:
            raise InputError(f"Cannot split: {broken[0]}.")


@dataclass(frozen=True)
class Split:
    federation: Path
    sites: dict[str, Path]
    rows: dict[str, int]
    notes: list[str]


def split(
    source: Any, folder: Path, plan: SplitPlan, check: Callable[[Path], object] | None = None
) -> Split:
    """Splits a path, an address or a DataFrame into `folder`. No file is ever replaced.

    `check` gets the federation file. If it raises, the files are removed again.
    """
    request = Request(
        "The table",
        plan.label,
        plan.task,
        plan.id,
        plan.ignore,
        plan.columns,
        plan.format,
        unique_ids=plan.mode != "horizontal",
    )
    table, rows = respelling.read(source, request)
    rows = rows.recoded(dict.fromkeys(plan.classes, ()))
    if rows.labels and rows.labels.by_case:  # here, since no site may get enough rows to tell
        rows.labels.by_case.refuse_rival_spellings()
    label = _named(table, plan.label)
    id_name = _named(table, plan.id) if plan.id else None
    if id_name is None and plan.mode != "horizontal":
        id_name = _add_ids(table)
    random = np.random.default_rng(seeds.derive("split", plan.seed))
    strata = dealing.strata(rows)
    test, kept = dealing.set_aside(strata, plan.test, random)
    if plan.test and not len(test):
        raise InputError(f"A test share of {plan.test:g} of {len(table):,} rows is no row.")
    notes = rows.notes
    if plan.by:
        by = _named(table, plan.by)
        groups = _by_value(table[by], kept, rows.labelled, notes)
        if by not in (label, id_name):
            table = table.drop(columns=by)  # it would be constant at each site
    else:
        groups = dealing.deal(strata, kept, plan.sites or 3, plan.skew, random)
    groups = dealing.overlapping(groups, plan.overlap or dealing.OVERLAPS[plan.mode], random)
    columns = _columns(list(table.columns), {label, id_name}, list(groups), plan)
    paths = {site: f"{slug(site.lower())}.csv" for site in groups}
    tables = {paths[site]: table.iloc[groups[site]][columns[site]] for site in groups}
    keys = _federation(plan, rows, groups, label, id_name)
    if len(test) and plan.mode == "vertical":
        tables |= {f"test-{paths[site]}": table.iloc[test][columns[site]] for site in groups}
    elif len(test):
        keys["test"] = "test-set.csv" if "test.csv" in tables else "test.csv"
        tables[keys["test"]] = table.iloc[test]
    keys["sites"] = {site: {"data": path} for site, path in paths.items()}
    _write(folder, tables, keys, check)
    sites = {site: folder / path for site, path in paths.items()}
    counts = {site: len(members) for site, members in groups.items()}
    return Split(folder / FEDERATION_FILE, sites, counts, notes)


def safe_name(value: str) -> str:
    """A name that the federation file accepts, from any text."""
    name = "".join(c if c.isprintable() and c not in "/\\" else "-" for c in tidy(value))
    name = re.sub(r"^[.\s]+", "", name)[:80].strip() or "missing"
    return f"{name}-site" if name == COORDINATOR else name


def _named(table: pd.DataFrame, name: str) -> str:
    for column in table.columns:
        if key(column) == key(name):
            return column
    raise InputError(f"The table has no column '{name}'.", f"Found: {', '.join(table.columns)}.")


def _add_ids(table: pd.DataFrame) -> str:
    name = "id"
    while name in map(key, table.columns):
        name = f"row_{name}"
    table.insert(0, name, np.arange(1, len(table) + 1))
    return name


def _by_value(cells: pd.Series[Any], kept: Indices, labelled: Mask, notes: list[str]) -> Groups:
    written = cells.iloc[kept]
    codes, values = pd.factorize(written.map(value_key), sort=True)
    if len(values) > limits.MAX_SITES:
        raise InputError(f"Column '{cells.name}' has {len(values):,} values, too many for sites.")
    groups: Groups = {}

    def add(name: str, members: Indices, suffix: int) -> str:
        while name.lower() in map(str.lower, groups):  # their files would have one name
            name = f"{name}-{suffix}"
        groups[name] = members
        return name

    for code in range(len(values)):
        members = np.flatnonzero(codes == code)
        add(safe_name(written.iloc[members[0]]), kept[members], code)
    if small := dealing.too_small(groups, labelled):
        name = add("others", np.sort(np.concatenate([groups.pop(name) for name in small])), 2)
        notes.append(
            f"A site needs {limits.MIN_ROWS} rows, so the site '{name}' holds {listed(small[:20])}."
        )
    return groups


def _columns(
    names: list[str], shared: set[str | None], sites: list[str], plan: SplitPlan
) -> dict[str, list[str]]:
    if plan.mode != "vertical":
        return dict.fromkeys(sites, names)
    features = [name for name in names if name not in shared]
    if len(features) < len(sites):
        raise InputError(f"{len(features)} feature columns are too few for {len(sites)} sites.")
    holder = {name: sites[i * len(sites) // len(features)] for i, name in enumerate(features)}
    return {site: [name for name in names if holder.get(name, site) == site] for site in sites}


def _federation(
    plan: SplitPlan, rows: TableRows, groups: Groups, label: str, id_name: str | None
) -> dict[str, Any]:
    # A few rows of a column may look like numbers though the whole column does not.
    declared = set(map(key, plan.format.categories))
    codes = [
        n for n, c in rows.columns.items() if key(n) in declared or respelling.needs_declaring(c)
    ]
    options = {"categories": codes, "missing": plan.format.missing}
    keys = {
        "name": safe_name(plan.name),
        "mode": plan.mode != "horizontal" and plan.mode,
        "task": plan.task != "classification" and plan.task,
        "label": label,
        "classes": list(plan.classes) or _classes(rows, groups),
        "id": id_name,
        "format": {option: value for option, value in options.items() if value},
    }
    return {name: value for name, value in keys.items() if value}


def _classes(rows: TableRows, groups: Groups) -> list[str]:
    """Undeclared, sites with different classes would seem to have other names for the same ones."""
    labels = rows.labels
    if not (labels and labels.names) or all(labels.counts(own).all() for own in groups.values()):
        return []
    keys = {name: value_key(name) for name in labels.names}
    return sorted(keys, key=lambda name: float(keys[name]) if is_number(keys[name]) else np.inf)


def _write(
    folder: Path,
    tables: dict[str, pd.DataFrame],
    keys: dict[str, Any],
    check: Callable[[Path], object] | None,
) -> None:
    """Claims every name before it writes, and leaves nothing behind if it cannot finish."""
    claimed: list[Path] = []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in (FEDERATION_FILE, *tables):
            (folder / name).touch(exist_ok=False)
            claimed.append(folder / name)
        for name, table in tables.items():
            write_csv(table, folder / name)
        document = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True)
        (folder / FEDERATION_FILE).write_text(document, encoding="utf-8")
        if check:
            check(folder / FEDERATION_FILE)
        claimed.clear()
    except FileExistsError as error:
        raise InputError(f"{error.filename} exists already. Choose another folder.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    finally:
        for path in claimed:
            path.unlink()
