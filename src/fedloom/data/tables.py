"""Rows from a table: one or more grids, interpreted and joined."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from fedloom import limits
from fedloom.config.files import EVERY_COLUMN
from fedloom.config.learning import OF_ONE_LABEL
from fedloom.data import columns, ids, shaped, spelling
from fedloom.data.columns import Cells, Numbers
from fedloom.data.labels import Labelled, Labels
from fedloom.data.read import strays, text
from fedloom.data.read.cells import interpreted
from fedloom.data.read.grid import Grid, kinds
from fedloom.data.rows import Floats, Indices, Inputs, Mask, Request
from fedloom.data.schema import (
    Column,
    ColumnProfile,
    FeatureProfile,
    Features,
    Kind,
    encoding,
    leaks,
)
from fedloom.data.spelling import key, value_key
from fedloom.errors import InputError

_FLAGS = dict.fromkeys(("0", "no", "n", "false", "f"), 0) | dict.fromkeys(
    ("1", "yes", "y", "true", "t"), 1
)


@dataclass(frozen=True, kw_only=True)
class TableRows(Labelled):
    columns: dict[str, Cells]  # the features, by name
    ids: pa.Array | None
    written_ids: pa.Array | None
    request: Request

    @property
    def has_features(self) -> bool:
        return bool(self.columns)

    @property
    def missing_cells(self) -> int:
        return sum(cells.missing for cells in self.columns.values())

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(str(self.count).encode())
        for name in sorted(self.columns, key=key):
            content.update(key(name).encode() + self.columns[name].digest)
        content.update(self.labels.digest if self.labels else b"")
        content.update(b"" if self.ids is None else text.digest(self.ids))
        return content.hexdigest()

    def take(self, indices: Indices) -> Self:
        indices = np.asarray(indices, np.intp)
        taken = None if self.ids is None else self.ids.take(indices)
        same = self.written_ids is None or self.written_ids is self.ids
        return self._taken(
            indices,
            columns={name: cells.take(indices) for name, cells in self.columns.items()},
            ids=taken,
            written_ids=taken if same or not self.written_ids else self.written_ids.take(indices),
        )

    def id_order(self) -> Indices:
        return self._id_order

    @cached_property
    def _id_order(self) -> Indices:
        if self.ids is None:
            return np.arange(self.count)
        return np.array(pc.sort_indices(self.ids).to_numpy(), np.intp)

    def compared_columns(self) -> Iterator[NDArray[Any]]:
        for name, cells in self.columns.items():
            if not cells.is_identifier(name):
                yield cells.at() if isinstance(cells, Numbers) else cells.codes

    def feature_profile(self, training: Mask) -> FeatureProfile:
        declared = kinds(self.request)
        probe = leaks.LabelProbe.of(self.labels, training) if self.labels else None
        profiles = tuple(
            ColumnProfile(name=name, kind="identifier")
            if key(name) not in declared and self.columns[name].is_identifier(name)
            else self.columns[name].profile(name, training, probe)
            for name in sorted(self.columns, key=key)
        )
        return FeatureProfile(columns=profiles, missing=self.request.own_missing)

    def inputs(self, features: Features, dtype: DTypeLike) -> Inputs:
        return encoding.encode(self.paired(features), self.count, dtype)

    def unfamiliar(self, features: Features) -> list[str]:
        pairs = self.paired(features)
        return [note for pair in pairs for note in encoding.unfamiliar(self.owner, *pair)]

    def paired(self, features: Features) -> list[tuple[Column, Cells]]:
        if features.layout != "table":
            raise InputError(f"{self.owner} has a table, but the model was not trained on one.")
        held = {key(name): cells for name, cells in self.columns.items()}
        pairs = []
        for column in features.columns:
            cells = held.get(key(column.name))
            if cells is None or (cells := columns.conformed(cells, column.kind)) is None:
                raise InputError(f"{self.owner} has no {column.kind} column '{column.name}'.")
            pairs.append((column, cells))
        return pairs


def of_grids(found: Iterable[Grid], request: Request) -> TableRows:
    parts, where = {}, request.owner
    for grid in found:
        where = grid.where
        if len(grid.lines):
            parts[where] = _interpreted(grid, request)
    if not parts:
        raise InputError(f"{where}: it has no rows of data.")
    rows = next(iter(parts.values())) if len(parts) == 1 else _joined(parts, request)
    pa.default_memory_pool().release_unused()
    if request.unique_ids and rows.ids is not None:
        ordered = rows.ids.take(rows.id_order())  # training needs that order anyway
        if repeats := ordered[1:].filter(pc.equal(ordered[1:], ordered[:-1])):
            raise ids.repeated(request, len(repeats), repeats[0].as_py())
    return rows


def _interpreted(grid: Grid, request: Request) -> TableRows:
    strays.refuse_totals_by_name(grid)
    names = {key(name): name for name in grid.columns}
    id_name = grid.id = names.pop(key(request.id or ""), None)
    is_shaped = bool(request.labels) or request.task not in OF_ONE_LABEL
    labelled = [names.pop(key(name)) for name in request.label_names if key(name) in names]
    label_name = labelled[0] if labelled and not is_shaped else None
    fixed: dict[str, Kind] = dict.fromkeys(grid.categorical, "category")
    fixed |= kinds(request)
    wanted = {name: fixed.get(folded) for folded, name in names.items()}
    if label_name and request.task == "regression":
        wanted[label_name] = "number"
    features = interpreted(grid, wanted, request)
    target = features.pop(label_name or "", None)
    strays.refuse_totals_by_sum(grid, features)
    written, canonical = _ids(grid, id_name) if id_name else (None, None)
    labels = _labels(grid, label_name, target, request) if label_name else None
    if is_shaped and request.label_required:
        labels = _label_columns(grid, labelled, request)
    return TableRows(
        owner=request.owner,
        request=request,
        count=len(grid.lines),
        columns=features,
        labels=labels,
        written_ids=written,
        ids=canonical,
        remarks=tuple(grid.notes),
    )


def _labels(grid: Grid, name: str, target: Cells | None, request: Request) -> Labels:
    if isinstance(target, Numbers):
        return Labels(request.owner, target.at())
    raw = grid.columns[name]
    distinct, codes = text.coded(raw)
    textual = grid.typed and text.is_text(raw)
    labels = Labels.of_classes(request, distinct.to_pylist(), codes, textual=textual)
    strays.refuse_repeated_header(grid, name, text.among(text.keys(distinct), [key(name)])[codes])
    everywhere = map(value_key, request.format.missing.get(EVERY_COLUMN, ()))
    if lost := text.among(text.keys(distinct, of_values=True), everywhere)[codes].sum():
        grid.notes.append(
            f"{grid.where}: format.missing takes the label from {lost:,} rows. To apply it to one "
            "column, write missing: {COLUMN: [VALUE]}."
        )
    counts = labels.counts()
    words = np.array([not spelling.is_number(value_key(n)) for n in labels.names or ()])
    if words.any() and counts[words].sum() < min(limits.MIN_ROWS, counts.sum() / 10):
        row = int(np.argmax(np.isin(labels.values, np.flatnonzero(words))))
        reason = "the other labels are numbers. Correct this one, or list it under format.missing."
        raise grid.error(name, row, reason)
    return labels


def _label_columns(grid: Grid, names: list[str], request: Request) -> Labels:
    if not names:
        return shaped.of_nothing(request, len(grid.lines))
    flags = {"multilabel": names, "survival": names[1:]}.get(request.task, [])
    numbers = interpreted(grid, {name: "number" for name in names if name not in flags}, request)
    values = {name: cells.at() for name, cells in numbers.items() if isinstance(cells, Numbers)}
    values |= {name: _flags(grid, name, request) for name in flags}
    if request.task == "survival" and (early := values[names[0]] < 0).any():
        raise grid.error(names[0], int(np.argmax(early)), "a time cannot be under 0.")
    table = np.column_stack([values[name] for name in names])
    return shaped.of_columns(request, table)


def _flags(grid: Grid, name: str, request: Request) -> Floats:
    distinct, codes = text.coded(grid.columns[name])
    labels = Labels.of_classes(replace(request, label=name), distinct.to_pylist(), codes)
    known = [_FLAGS.get(value_key(word), -1) for word in labels.names or ()]
    values: Floats = np.array([*known, np.nan])[
        np.nan_to_num(labels.values, nan=-1).astype(np.intp)
    ]
    if (values < 0).any():
        order = " The time comes first in label, and then the event." * (request.task == "survival")
        raise grid.error(name, int(np.argmax(values < 0)), f"expected 0 or 1, or no or yes.{order}")
    # As a column of ticks. Its empty cells would be passed over, and leave only yes to learn.
    if 1 in known and 0 not in known and (empty := text.among(distinct, [""])[codes]).any():
        reason = "an empty cell could mean no, or unknown. Write 0 for no, and NA for unknown."
        raise grid.error(name, int(np.argmax(empty)), reason)
    return values


def _ids(grid: Grid, name: str) -> tuple[pa.Array, pa.Array]:
    """As written, and in canonical spelling."""
    raw = grid.columns[name]
    if pa.types.is_floating(raw.type):
        values = raw.to_numpy(zero_copy_only=False)
        if (rounded := np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
            raise grid.error(name, int(np.argmax(rounded)), ids.ROUNDED_REASON)
    written = text.as_text(raw)
    canonical = text.mended(written, ids.IRREGULAR, ids.canonical)
    if (empty := pc.binary_length(canonical).to_numpy() == 0).any():
        reason = f"the ID is empty, in {empty.sum():,} of the rows. Fill it in or remove the row."
        raise grid.error(name, int(np.argmax(empty)), reason)
    if (rounded := text.matches(canonical, ids.ROUNDED)).any():
        raise grid.error(name, int(np.argmax(rounded)), ids.ROUNDED_REASON)
    return written, canonical


def _joined(parts: dict[str, TableRows], request: Request) -> TableRows:
    (first_where, first), *_ = parts.items()
    held = {where: {key(n): cells for n, cells in p.columns.items()} for where, p in parts.items()}
    for where, part in parts.items():
        odd = held[where].keys() ^ held[first_where].keys()
        odd |= {key(request.label or "")} if part.has_label != first.has_label else set()
        odd |= {key(request.id or "")} if (part.ids is None) != (first.ids is None) else set()
        if odd:
            raise InputError(f"{where}: it and the first part differ in column '{min(odd)}'.")
    features = {name: _joined_column(name, held) for name in first.columns}
    labels = [part.labels for part in parts.values() if part.labels]
    identified = [part for part in parts.values() if part.ids is not None]
    return TableRows(
        owner=request.owner,
        request=request,
        count=sum(map(len, parts.values())),
        columns=features,
        labels=type(labels[0]).joined(request, labels) if labels else None,
        ids=pa.concat_arrays([part.ids for part in identified]) if identified else None,
        written_ids=pa.concat_arrays([p.written_ids for p in identified]) if identified else None,
        remarks=first.remarks,
    )


def _joined_column(name: str, held: dict[str, dict[str, Cells]]) -> Cells:
    runs = {where: part.pop(key(name)) for where, part in held.items()}
    kind = next((cells.kind for cells in runs.values() if not cells.is_empty), "category")
    conformed = []
    for where, cells in runs.items():
        if (run := columns.conformed(cells, kind)) is None:
            raise InputError(
                f"{where}: column '{name}' is a {cells.kind} column here but a {kind} column in "
                "an earlier part. Correct it, or list it under format.categories."
            )
        conformed.append(run)
    return columns.joined(conformed)
