"""Rows that people leave in a table, but that are no data."""

import numpy as np

from fedloom.data.columns import Cells, Numbers
from fedloom.data.read import text
from fedloom.data.read.grid import Grid
from fedloom.data.rows import Mask
from fedloom.data.spelling import key

_TOTALS = {"total", "totals", "grand total", "sum", "average", "summe", "gesamt", "totale", "合计"}


def refuse_repeated_header(grid: Grid, label: str, suspects: Mask) -> None:
    """As where files were joined end to end. With words only, nothing else would tell."""
    if len(grid.columns) > 1 and suspects.any():
        row = int(np.argmax(suspects))
        if all(key(str(raw[row].as_py())) == key(name) for name, raw in grid.columns.items()):
            raise grid.error(label, row, "this row repeats the header. Remove it.")


def refuse_totals_by_name(grid: Grid) -> None:
    last = len(grid.lines) - 1
    cells = {name: raw[last].as_py() for name, raw in grid.columns.items()}
    has_gap = not grid.typed and any(cell in (None, "") for cell in cells.values())
    for name, cell in cells.items():
        is_total = has_gap and isinstance(cell, str) and key(cell).rstrip(":") in _TOTALS
        if is_total and text.among(text.as_text(grid.columns[name]), [cell]).sum() == 1:
            raise grid.error(name, last, "this looks like a row of totals. Remove it.")


def refuse_totals_by_sum(grid: Grid, features: dict[str, Cells]) -> None:
    numeric = {n: c for n, c in features.items() if isinstance(c, Numbers) and c.kind == "number"}
    ends = {name: cells.at(slice(-1, None))[0] for name, cells in numeric.items()}
    filled = [name for name, end in ends.items() if not np.isnan(end)]
    sums = []
    for name in filled[:8]:
        above = numeric[name].at(slice(-1))
        if np.isclose(np.nansum(above), ends[name], 1e-6, 0) and (np.abs(above) > 0).sum() >= 10:
            sums.append(name)
    if not grid.typed and len(sums) > len(filled[:8]) / 2:
        raise grid.error(sums[0], len(grid.lines) - 1, "this row sums the others. Remove it.")
