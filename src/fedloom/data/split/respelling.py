"""A table respelt so that any few of its rows, saved as CSV, read as they did in the whole."""

import os
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fedloom.data import tables
from fedloom.data.columns import Cells, Numbers, Words
from fedloom.data.read import dates, formats, locations, numbers, text
from fedloom.data.rows import Request
from fedloom.data.spelling import key
from fedloom.data.tables import TableRows
from fedloom.errors import InputError


def read(source: Any, request: Request) -> tuple[pd.DataFrame, TableRows]:
    """Numbers get a decimal point and dates the ISO form. All other cells stay as written."""
    if isinstance(source, str | os.PathLike):
        files = locations.files(os.fspath(source), request)
        grids = list(formats.of_files(files, [], request))
    else:
        grids = [formats.of_frame(source, request)]
    rows = tables.of_grids(grids, request)
    if not rows.labelled.any():
        raise InputError(f"{request.owner} has no label in any of its {len(rows):,} rows.")
    parts = [{key(n): raw for n, raw in g.columns.items()} for g in grids if len(g.lines)]
    interpreted = {key(name): cells for name, cells in rows.columns.items()}
    if rows.labels and rows.labels.names is None:
        interpreted[key(request.label or "")] = Numbers("number", rows.labels.values)
    columns = {}
    for name in next(grid for grid in grids if len(grid.lines)).columns:
        raw, cells = [part[key(name)] for part in parts], interpreted.get(key(name))
        if isinstance(cells, Numbers) and not all(map(_is_sure, raw)):
            columns[name] = _respelt(cells)
        else:
            columns[name] = pa.concat_arrays([text.as_text(run) for run in raw])
    table: pd.DataFrame = pa.table(columns).to_pandas()
    return table, rows


def needs_declaring(cells: Cells) -> bool:
    """Whether some of a column's categories look like numbers or dates."""
    if not isinstance(cells, Words):
        return False
    lookalikes = dates.readings(cells.keys)[0] | text.among(cells.keys, ["true", "false"])
    return bool((lookalikes | numbers.Readings(cells.keys).valid).any())


def _is_sure(raw: pa.Array) -> bool:
    """Such cells mean the same in any file, and a code keeps its leading zeros."""
    if pa.types.is_temporal(raw.type) or pa.types.is_floating(raw.type):
        return False
    return bool(text.matches(text.as_text(raw), "[0-9]*|(?i:true|false)").all())


def _respelt(cells: Numbers) -> pa.Array:
    values = cells.at()
    if cells.kind == "number":
        return text.as_text(pa.array(values))
    days = values[~np.isnan(values)]
    unit = "D" if (days == np.floor(days)).all() else "ms"
    moments = np.round(values * 86_400e3).astype("datetime64[ms]").astype(f"datetime64[{unit}]")
    return text.as_text(pa.array(moments, from_pandas=True))
