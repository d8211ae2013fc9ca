"""Rows from a table: one or more grids, interpreted and joined."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike

from fedloom import limits
from fedloom.data import columns, ids, spelling
from fedloom.data.columns import Cells, Numbers
from fedloom.data.labels import Labelled, Labels
from fedloom.data.read import formats, strays, text
from fedloom.data.read.cells import Interpreter
from fedloom.data.read.grid import Grid, kinds, markers
from fedloom.data.read.locations import File
from fedloom.data.rows import Indices, Inputs, Mask, Request
from fedloom.data.schema import MAX_TEXT, ColumnProfile, FeatureProfile, Features, Kind
from fedloom.data.spelling import key
from fedloom.errors import InputError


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

    def feature_profile(self, training: Mask) -> FeatureProfile:
        declared = kinds(self.request)
        profiles = tuple(
            ColumnProfile(name=name, kind="identifier")
            if key(name) not in declared and columns.is_identifier(name, self.columns[name])
            else self.columns[name].profile(name, training)
            for name in sorted(self.columns, key=key)
        )
        missing = tuple(key(spelt)[:MAX_TEXT] for spelt in self.request.format.missing)
        return FeatureProfile(columns=profiles, missing=missing)

    def inputs(self, features: Features, dtype: DTypeLike) -> Inputs:
        if features.layout != "table":
            raise InputError(f"{self.owner} has a table, but the model was not trained on one.")
        held = {key(name): cells for name, cells in self.columns.items()}
        pairs = []
        for column in features.columns:
            cells = held.get(key(column.name))
            if cells is None or (cells := columns.conformed(cells, column.kind)) is None:
                raise InputError(f"{self.owner} has no {column.kind} column '{column.name}'.")
            pairs.append((column, cells))
        return columns.encode(pairs, self.count, dtype)


def of_frame(frame: Any, request: Request) -> TableRows:
    return of_grids([formats.of_frame(frame, request)], request)


def of_files(files: Sequence[File], first: list[bytes], request: Request) -> TableRows:
    """`first` holds the first file's bytes, and is emptied."""
    rows = of_grids(grids(files, first, request), request)
    pa.default_memory_pool().release_unused()
    parts = tuple(file.part for file in files if file.part)
    return replace(rows, parts=parts) if parts else rows


def grids(files: Sequence[File], first: list[bytes], request: Request) -> Iterator[Grid]:
    for file in files:
        moved = {key(name): name for name in file.partition}
        inner = _without(request, set(moved)) if moved else request
        grid = formats.of_bytes(first.pop() if first else file.read(), inner, file.where)
        unwanted = {*map(key, grid.columns), *map(key, request.ignore)}
        for name, value in file.partition.items():
            if key(name) not in unwanted and (
                key(name) in markers(request) or not request.expected
            ):
                codes = np.zeros(len(grid.lines), np.int8)
                grid.columns[name] = pa.DictionaryArray.from_arrays(codes, [value])
        yield grid


def _without(request: Request, keys: set[str]) -> Request:
    """For a part that lacks these columns, because its folder's name holds them."""
    expected = request.expected
    if expected:
        kept = tuple(column for column in expected.columns if key(column.name) not in keys)
        expected = expected.model_copy(update={"columns": kept})
    return replace(
        request,
        expected=expected,
        ignore=tuple(name for name in request.ignore if key(name) not in keys),
        label_required=request.label_required and key(request.label or "") not in keys,
    )


def of_grids(found: Iterable[Grid], request: Request) -> TableRows:
    parts, where = {}, request.owner
    for grid in found:
        where = grid.where
        if len(grid.lines):
            parts[where] = interpreted(grid, request)
    if not parts:
        raise InputError(f"{where}: it has no rows of data.")
    rows = next(iter(parts.values())) if len(parts) == 1 else _joined(parts, request)
    if request.unique_ids and rows.ids is not None:
        ordered = rows.ids.take(rows.id_order())  # training needs that order anyway
        if repeats := ordered[1:].filter(pc.equal(ordered[1:], ordered[:-1])):
            raise ids.repeated(request, len(repeats), repeats[0].as_py())
    return rows


def interpreted(grid: Grid, request: Request) -> TableRows:
    if not grid.typed:
        strays.refuse_totals_by_name(grid)
    names = {key(name): name for name in grid.columns}
    id_name = names.pop(key(request.id or ""), None)
    label_name = names.pop(key(request.label or ""), None)
    fixed: dict[str, Kind] = dict.fromkeys(grid.categorical, "category")
    fixed |= kinds(request)
    reader = Interpreter(grid, request)
    features = {name: reader.cells(name, fixed.get(folded)) for folded, name in names.items()}
    if not grid.typed:
        strays.refuse_totals_by_sum(grid, features)
    written = _written_ids(grid, id_name) if id_name else None
    return TableRows(
        owner=request.owner,
        request=request,
        count=len(grid.lines),
        columns=features,
        labels=_labels(grid, reader, label_name, request) if label_name else None,
        written_ids=written,
        ids=_canonical_ids(grid, id_name, written) if id_name else None,
        remarks=tuple(grid.notes),
    )


def _labels(grid: Grid, reader: Interpreter, name: str, request: Request) -> Labels:
    if request.task == "regression":
        cells = reader.cells(name, "number")
        if isinstance(cells, Numbers):
            return Labels(request.owner, cells.at())
    raw = grid.columns[name]
    distinct, codes = text.coded(raw)
    textual = grid.typed and text.is_text(raw)
    labels = Labels.of_classes(request, distinct.to_pylist(), codes, textual=textual)
    strays.refuse_repeated_header(grid, name, text.among(text.keys(distinct), [key(name)])[codes])
    counts = labels.counts()
    words = np.array([not spelling.is_number(spelling.value_key(n)) for n in labels.names or ()])
    if words.any() and counts[words].sum() < min(limits.MIN_ROWS, counts.sum() / 10):
        row = int(np.argmax(np.isin(labels.values, np.flatnonzero(words))))
        reason = "the other labels are numbers. Correct this one, or list it under format.missing."
        raise grid.error(name, row, reason)
    return labels


def _written_ids(grid: Grid, name: str) -> pa.Array:
    raw = grid.columns[name]
    if pa.types.is_floating(raw.type):
        values = raw.to_numpy(zero_copy_only=False)
        if (rounded := np.abs(values) >= 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
            raise grid.error(name, int(np.argmax(rounded)), ids.ROUNDED_REASON)
    return text.as_text(raw)


def _canonical_ids(grid: Grid, name: str, written: pa.Array) -> pa.Array:
    canonical = text.mended(written, ids.IRREGULAR, ids.canonical)
    if (empty := pc.binary_length(canonical).to_numpy() == 0).any():
        reason = f"the ID is empty, in {empty.sum():,} of the rows. Fill it in or remove the row."
        raise grid.error(name, int(np.argmax(empty)), reason)
    if (rounded := text.matches(canonical, ids.ROUNDED)).any():
        raise grid.error(name, int(np.argmax(rounded)), ids.ROUNDED_REASON)
    return canonical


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
        labels=Labels.joined(request, labels) if labels else None,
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
