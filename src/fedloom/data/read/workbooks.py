"""Spreadsheets: which sheet holds the table, and its cells."""

import io
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from fedloom.data.read import grid, text
from fedloom.data.read.grid import Grid
from fedloom.data.rows import Request
from fedloom.data.spelling import MISSING, key
from fedloom.errors import InputError
from fedloom.names import listed

_Sheet = dict[int, Sequence[Any]]  # by row number


def read(content: bytes, request: Request, where: str) -> Grid:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = [n for n in book.sheet_names if key(n) == key(request.format.sheet or n)]
        if not names:
            raise InputError(
                f"{where}: format.sheet names none of its sheets, {listed(book.sheet_names)}."
            )
        has_merges = b"opendocument" not in content[:100]  # calamine cannot tell those of ODS
        sheets = {name: _cells(book, name, has_merges) for name in names}
    except CalamineError as error:
        raise InputError(
            f"{where}: it is damaged, has a password, or is an archive and no workbook.", str(error)
        ) from None
    filled = {name: rows for name in sheets if (rows := _filled(sheets[name]))}
    if not filled:
        return Grid(where, (), {})
    name = _data_sheet(filled, request, where)
    return _of_sheet(filled[name], request, f"{where}, sheet '{name}'")


def _cells(book: CalamineWorkbook, name: str, has_merges: bool) -> list[list[Any]]:
    """A cell that is merged over several rows belongs to each of them."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def _filled(rows: Sequence[Sequence[Any]]) -> _Sheet:
    return {n: row for n, row in enumerate(rows, 1) if any(str(cell).strip() for cell in row)}


def _head(sheet: _Sheet) -> list[list[str]]:
    return [list(map(text.written, row)) for row in list(sheet.values())[: grid.HEAD_ROWS]]


def _data_sheet(sheets: dict[str, _Sheet], request: Request, where: str) -> str:
    """The sheet whose header fits best. A list of the columns, one to a row, fits less well."""
    wanted = grid.markers(request)

    def fit(sheet: _Sheet) -> tuple[int, bool]:
        rows = [set(map(key, row)) - {""} for row in _head(sheet)]
        widest = max(map(len, rows))
        header = next(row for row in rows if len(row) >= widest - 1)
        return max(len(wanted & row) for row in rows), bool(wanted & header)

    fits = {name: fit(sheet) for name, sheet in sheets.items()}
    best = [name for name in fits if fits[name] == max(fits.values())]
    if len(best) > 1 and (fits[best[0]][0] or request.columns or not wanted):
        raise InputError(
            f"{where}: sheets {listed(best)} could each be the data. Set format.sheet."
        )
    return best[0]


def _of_cells(cells: list[Any], *, is_id: bool) -> pa.Array:
    """A typed `n/a` must not turn a column's numbers into text, which a mark could change."""
    blanks = {c for c in cells if isinstance(c, str) and key(c) in (("",) if is_id else MISSING)}
    return text.of_objects([None if cell in blanks else cell for cell in cells])


def _of_sheet(sheet: _Sheet, request: Request, where: str) -> Grid:
    head = _head(sheet)
    start, names = grid.find_header(head, request, where)
    rows = list(sheet.values())[start:]
    columns = {
        name: _of_cells([row[position] for row in rows], is_id=key(name) == key(request.id or ""))
        for position, name in grid.select(names, request, where).items()
    }
    notes = grid.header_notes(names, head[start:], request, where)
    return Grid(where, list(sheet)[start:], columns, unit="row", notes=notes)
