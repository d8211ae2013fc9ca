"""CSV and its kin: the first rows tell the delimiter, the header and how to read each column."""

import io
import re
from collections import Counter
from itertools import islice
from statistics import median_low
from typing import TextIO

import pyarrow as pa

from fedloom.data.read import grid, numbers
from fedloom.data.read.blocks import CODED, FLOAT, NULLS, Dialect
from fedloom.data.read.grid import Grid
from fedloom.data.rows import Request
from fedloom.data.spelling import is_number, key
from fedloom.errors import InputError

# One Latin code page only: a few accents cannot tell them apart, and guesses garble Western text.
_ENCODINGS = [
    *("ascii", "utf_8", "utf_8_sig", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "gb18030", "cp932", "cp949"),
]
# Most of a table is these, and they would outweigh the few letters that tell the code page.
_WORDS_ONLY = bytes.maketrans(b'0123456789.-,;\t"', b"\n" * 16)
_INDEX_VALUE = re.compile(r"(([-+.,\d]+([ \t]+(qid|\d+):[-+.\deE]+)*+)?[ \t]*(#.*)?\n)++")
# A float would lose the zeros or digits of a postcode or an account number.
_PLAIN = re.compile(r"(?!(0\d+|\d{16,})$)[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,3})?", re.ASCII)
_SNIFFED_ROWS = 30


def read(content: bytes, request: Request, where: str) -> Grid:
    import chardet  # here, since a saved model that scores DataFrames does without it

    given = request.format.encoding
    encoding = (
        given
        or chardet.detect(
            content.translate(_WORDS_ONLY), max_bytes=len(content) + 1, include_encodings=_ENCODINGS
        )["encoding"]
    )
    try:
        result = _grid(io.TextIOWrapper(io.BytesIO(content), encoding or "utf-8"), request, where)
    except UnicodeError:
        raise InputError(
            f"{where}: it is not CSV, Parquet, xlsx or npz, or not in {encoding or 'UTF-8'}. "
            "Save it as UTF-8 or set format.encoding."
        ) from None
    if encoding and not given and not encoding.lower().startswith(("utf", "ascii")):
        result.notes.append(f"{where}: read as {encoding}. If that is wrong, set format.encoding.")
    return result


def _grid(stream: TextIO, request: Request, where: str) -> Grid:
    opening = "".join(islice(stream, 2 * grid.HEAD_ROWS)).lstrip("\ufeff") + "\n"
    if _INDEX_VALUE.fullmatch(opening) and re.search(r"\d[ \t]+\d+:", opening):
        raise InputError(
            f"{where}: it is in the `label index:value` format of LIBSVM. Save it as CSV with a "
            "column for each index; sklearn.datasets.load_svmlight_file reads it."
        )
    dialect = Dialect(request.format.delimiter or _delimiter(opening, request, where), where)
    rows, rest = dialect.raw_rows(opening, 1)
    if not rows:
        if rest.text:
            raise dialect.open_quote(rest.line)
        return Grid(where, (), {})
    head = dialect.cells(rows[: grid.HEAD_ROWS])
    start, names = grid.find_header(head, request, where)
    skipped = rows[start - 1].line + rows[start - 1].text.count("\n") if start else 0
    sample = head[start:]
    chosen = grid.select(names, request, where)
    result = Grid(where, (), {}, notes=grid.header_notes(names, sample, request, where))
    result.point_is_usual = dialect.delimiter == "," or len(names) == 1
    # Delimiters at the end of the header make columns only if most rows have them too.
    named = max((position + 1 for position, name in enumerate(names) if key(name)), default=1)
    widths = range(named, max(named, min(len(names), median_low(map(len, sample or head)))) + 1)
    id_key = key(request.id or "")
    types = {at: pa.large_string() if key(n) == id_key else CODED for at, n in chosen.items()}
    floats, mark, result.marks = _floats(chosen, sample, request, dialect.delimiter)
    try:
        result.lines, columns = dialect.columns(stream, skipped, widths, types | floats, mark)
    except pa.ArrowInvalid:  # further down, such a column has a cell that is no plain number
        result.lines, columns = dialect.columns(stream, skipped, widths, types, mark)
    result.columns = {chosen[position]: cells for position, cells in columns.items()}
    return result


def _delimiter(opening: str, request: Request, where: str) -> str:
    wanted = set() if request.columns else grid.markers(request)

    def fit(mark: str) -> tuple[int, int, int]:
        """Cells may be full of other marks, but the delimiter makes the label's name a cell."""
        dialect = Dialect(mark, where)
        rows = [row for row in dialect.raw_rows(opening, 1)[0] if row.width > 1][:_SNIFFED_ROWS]
        cells = [key(cell) for row in dialect.cells(rows) for cell in row] if rows else []
        alike = max(Counter(row.width for row in rows).values(), default=0)
        numeric = sum(is_number(cell.replace(",", ".")) for cell in cells)
        return len(wanted.intersection(cells)), alike, numeric

    best = [mark for mark in ",;\t|" if mark in opening] or [";"]  # one column, with no comma
    if len(best) > 1:
        fits = {mark: fit(mark) for mark in best}
        best = [mark for mark in best if fits[mark] == max(fits.values())]
    if len(best) > 1:
        choices = " or ".join(map(repr, best))
        raise InputError(f"{where}: {choices} could divide its columns. Set format.delimiter.")
    return best[0]


def _floats(
    chosen: dict[int, str], sample: list[list[str]], request: Request, delimiter: str
) -> tuple[dict[int, pa.DataType], str, set[str]]:
    """The columns that Arrow may convert itself, their decimal mark, and the marks they prove."""
    worded = {name for name, kind in grid.kinds(request).items() if kind != "number"}
    worded |= {key(request.id or ""), key(request.label or "") * (request.task != "regression")}
    cells = {at: _long_numbers(sample, at) for at, n in chosen.items() if key(n) not in worded}
    marked = [cell.lower() for column in cells.values() for cell in column]
    proven = numbers.Readings(pa.array(marked, pa.large_string())).marks
    mark = request.format.decimal or (min(proven) if len(proven) == 1 else None)
    # Under a mark that is only assumed, 1.234 has to wait for the rest of the file.
    floats = {
        position: FLOAT
        for position, column in cells.items()
        if column and {*"".join(column)} & {*numbers.MARKS} <= {mark} and (mark or delimiter == ",")
    }
    return floats, mark or ".", proven


def _long_numbers(sample: list[list[str]], position: int) -> list[str]:
    """Short cells have few distinct values, whose codes take less memory than floats."""
    cells = (row[position].strip() for row in sample if position < len(row))
    filled = [cell for cell in cells if cell not in NULLS]
    is_long = any(len(cell) > 4 for cell in filled)
    return filled if is_long and all(map(_PLAIN.fullmatch, filled)) else []
