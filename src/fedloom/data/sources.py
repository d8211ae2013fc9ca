"""Reads any kind of source into rows. Each kind imports only the libraries that it needs."""

import hashlib
import os
from dataclasses import replace
from typing import Any

from fedloom import limits
from fedloom.data import arrays, loaders
from fedloom.data.read import locations
from fedloom.data.rows import Request, Rows
from fedloom.errors import InputError


def read(source: Any, request: Request) -> Rows:
    """`source` is a path, an address, a DataFrame, or a function that returns a dataset."""
    rows = _read(source, request)
    if not 0 < len(rows) <= limits.MAX_ROWS:
        raise InputError(
            f"{request.owner} has {len(rows):,} rows; it needs 1 to {limits.MAX_ROWS:,}."
        )
    if request.label_required and not rows.labelled.any():
        raise InputError(f"{request.owner} has no label in any of its {len(rows):,} rows.")
    return rows


def fingerprint(source: Any, request: Request) -> str:
    """Changes when the data does. Files are hashed, not parsed."""
    if not isinstance(source, str | os.PathLike):
        return read(source, request).digest
    content = hashlib.sha256()
    for file in locations.files(os.fspath(source), request):
        content.update(os.fsencode(file.part) + hashlib.sha256(file.read()).digest())
    return content.hexdigest()


def _read(source: Any, request: Request) -> Rows:
    if callable(source):
        return loaders.loader_rows(source, request)
    is_address = isinstance(source, str | os.PathLike)
    found = locations.files(os.fspath(source), request) if is_address else []
    first = [file.read() for file in found[:1]]
    if found and not found[0].part and arrays.is_npz(first[0]):
        loaded = arrays.load_npz(first.pop(), found[0].where)
        return arrays.array_rows(loaded, request, found[0].where)
    from fedloom.data import tables
    from fedloom.data.read import formats

    if not found:
        return tables.of_grids([formats.of_frame(source, request)], request)
    rows = tables.of_grids(formats.of_files(found, first, request), request)
    return replace(rows, parts=tuple(file.part for file in found)) if found[0].part else rows
