"""Turns a file of any table format, told by its first bytes, or a DataFrame into a grid."""

import gzip
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fedloom.data.read import delimited, grid, text
from fedloom.data.read.grid import Grid
from fedloom.data.read.locations import File
from fedloom.data.rows import Request
from fedloom.data.spelling import key
from fedloom.errors import InputError

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def of_files(files: Sequence[File], first: list[bytes], request: Request) -> Iterator[Grid]:
    """`first` may hold the first file's bytes. It is emptied, to free them once they are parsed."""
    for file in files:
        own = replace(request, partition=tuple(file.partition))
        result = _of_bytes(first.pop() if first else file.read(), own, file.where)
        unwanted = {*map(key, result.columns), *map(key, request.ignore)}
        for name, value in file.partition.items():
            is_needed = key(name) in grid.markers(request) or not request.expected
            if is_needed and key(name) not in unwanted:
                codes = np.zeros(len(result.lines), np.int8)
                result.columns[name] = pa.DictionaryArray.from_arrays(codes, [value])
        yield result


def _of_bytes(content: bytes, request: Request, where: str) -> Grid:
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except OSError, EOFError, zlib.error:
            raise InputError(f"{where}: the gzip file is damaged or cut short.") from None
    if content.startswith(b"PAR1\x15") or (content[:4] == b"PAR1" == content[-4:]):
        return _of_parquet(content, request, where)
    if content.startswith(_WORKBOOKS):
        from fedloom.data.read import workbooks

        return workbooks.read(content, request, where)
    return delimited.read(content, request, where)


def of_frame(frame: Any, request: Request) -> Grid:
    where = f"{request.owner}, its DataFrame"
    if not isinstance(frame, pd.DataFrame):
        raise InputError(
            f"{request.owner} is given a {type(frame).__name__}, not a path or a pandas DataFrame."
        )
    names = [str(name) for name in frame.columns]
    if request.columns and names == list(map(str, range(len(names)))):
        names = grid.given_names(request, len(names), len(names), where)
    series = [frame.iloc[:, position] for position in range(len(names))]
    for level, name in enumerate(map(str, frame.index.names)):
        if key(name) in grid.markers(request) - set(map(key, names)):
            names.append(name)
            series.append(pd.Series(frame.index.get_level_values(level)))
    result = _typed(names, lambda at: text.of_series(series[at]), range(len(frame)), request, where)
    result.unit = "position"
    declared = zip(names, series, strict=True)
    result.categorical = frozenset(key(name) for name, s in declared if s.dtype == "category")
    return result


def _of_parquet(content: bytes, request: Request, where: str) -> Grid:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        names = file.schema_arrow.names
        rows = range(1, file.metadata.num_rows + 1)
        return _typed(
            names, lambda at: file.read([names[at]], use_threads=False)[0], rows, request, where
        )
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{where}: the Parquet file is damaged or cut short.", str(error)
        ) from None


def _typed(
    names: list[str], column: Callable[[int], Any], rows: range, request: Request, where: str
) -> Grid:
    notes = grid.header_notes(names, [], request, where)
    result = Grid(where, rows, {}, unit="row", typed=True, notes=notes)
    for position, name in grid.select(names, request, where).items():
        cells = text.whole(column(position))
        if pa.types.is_dictionary(cells.type) and not text.is_text(cells):
            cells = cells.dictionary_decode()
        if (usable := _usable(cells)) is not None:
            result.columns[name] = usable
        elif key(name) in grid.markers(request):
            raise InputError(f"{where}: column '{name}' holds {cells.type}, not numbers or text.")
        else:
            notes.append(f"{where}: column '{name}' holds {cells.type} and is left out.")
    return result


def _usable(cells: pa.Array) -> pa.Array | None:
    if pa.types.is_float16(cells.type):
        return cells.cast(pa.float32())
    if isinstance(cells, pa.ExtensionArray):  # such as UUIDs, periods and intervals
        cells = cells.to_pandas().astype(object)
        return text.of_objects(cells.where(cells.notna(), None).tolist())
    if pa.types.is_binary(cells.type) or pa.types.is_large_binary(cells.type):
        try:
            return cells.cast(pa.large_string())
        except pa.ArrowInvalid:
            return None
    return None if pa.types.is_nested(cells.type) or "binary" in str(cells.type) else cells
