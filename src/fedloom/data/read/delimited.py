"""CSV and its kin. Arrow reads a regular file; Python's reader takes any other, line by line."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa

from fedloom.data.read import grid, regular, text
from fedloom.data.read.grid import Grid
from fedloom.data.rows import Indices, Request
from fedloom.data.spelling import key
from fedloom.errors import InputError

# One Latin code page only: a few accents cannot tell them apart, and guesses garble Western text.
_ENCODINGS = [
    *("ascii", "utf_8", "utf_8_sig", "utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "gb18030", "cp932", "cp949"),
]
# Most of a table is these, and they would outweigh the few letters that tell the code page.
_WORDS_ONLY = bytes.maketrans(b'0123456789.-,;\t"', b"\n" * 16)
_BLOCK_CELLS = 1 << 17
_SNIFFED_LINES, _SNIFFED_BYTES = 30, 20_000
_LONGEST_CELL = 1 << 17  # that the detector takes
_Record = tuple[int, int, list[str]]  # first line, last line, cells


def read(content: bytes, request: Request, where: str) -> Grid:
    content, notes = _utf8(content, request.format.encoding, where)
    file = _File(content, request.format.delimiter or _delimiter(content, request, where), where)
    head = list(islice(file.records(strict=False), grid.HEAD_ROWS))
    if not head:
        return Grid(where, (), {})
    start, names = grid.find_header([cells for *_, cells in head], request, where)
    sample = [cells for *_, cells in head[start:]]
    skipped = head[start - 1][1] if start else 0
    chosen = grid.select(names, request, where)
    notes += grid.header_notes(names, sample, request, where)
    result = Grid(
        where, (), {}, point_is_usual=file.delimiter == "," or len(names) == 1, notes=notes
    )
    plan = regular.Plan.of(file.delimiter, len(names), chosen, sample, request)
    if columns := regular.read(content, skipped, plan):
        result.lines = range(skipped + 1, skipped + 1 + len(columns[min(columns)]))
        result.marks = plan.proven
    else:
        result.lines, columns = file.columns(skipped, len(names), list(chosen))
    result.columns = {chosen[position]: cells for position, cells in columns.items()}
    return result


def _utf8(content: bytes, given: str | None, where: str) -> tuple[bytes, list[str]]:
    encoding = given or _guessed_encoding(content)
    if encoding == "ascii" and not given:
        return content, []
    try:
        recoded = content.decode(encoding or "utf-8").encode()
    except UnicodeError:
        raise InputError(
            f"{where}: it is not CSV, Parquet, xlsx or npz, or not in {encoding or 'UTF-8'}. "
            "Save it as UTF-8 or set format.encoding."
        ) from None
    is_guess = encoding and not given and not encoding.lower().startswith("utf")
    note = f"{where}: read as {encoding}. If that is wrong, set format.encoding."
    return recoded, [note] if is_guess else []


def _guessed_encoding(content: bytes) -> str | None:
    import chardet  # here, since a saved model that scores DataFrames does without it

    words = content.translate(_WORDS_ONLY)
    return chardet.detect(words, max_bytes=len(words) + 1, include_encodings=_ENCODINGS)["encoding"]


def _delimiter(content: bytes, request: Request, where: str) -> str:
    lines = [line for line in content[: 1 << 20].splitlines() if line.strip()][:_SNIFFED_LINES]
    count = max(3, _SNIFFED_BYTES // max(map(len, lines), default=1))
    sample = b"\n".join(lines[:count]).decode(errors="ignore").replace("\0", "")
    present = [mark for mark in ",;\t|" if mark in sample]
    # Cells may be full of other marks, but the delimiter makes the label's name a cell.
    wanted = set() if request.columns else grid.markers(request)
    rivals = [mark for mark in present if wanted & _cells(sample, mark)] or present
    if len(rivals) < 2:
        return rivals[0] if rivals else ";"  # one column, whose commas can only be in numbers
    from clevercsv import Detector  # here, since its import takes longer than most files do

    dialect = Detector().detect(sample[:_LONGEST_CELL], rivals)
    if not (dialect and dialect.delimiter):
        choices = " or ".join(map(repr, rivals))
        raise InputError(f"{where}: {choices} could divide its columns. Set format.delimiter.")
    return str(dialect.delimiter)


def _cells(sample: str, mark: str) -> set[str]:
    divided = (line.split(mark) for line in sample.splitlines() if mark in line)
    return {key(cell.strip(' "\ufeff')) for cells in divided for cell in cells}


@dataclass(frozen=True)
class _File:
    content: bytes
    delimiter: str
    where: str

    def records(self, *, strict: bool) -> Iterator[_Record]:
        """The rows that are not blank."""
        lines = io.TextIOWrapper(io.BytesIO(self.content), "utf-8-sig", newline="")
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=strict)
        last = 0
        try:
            for cells in reader:
                if "".join(cells).strip(" \t\xa0\x1a"):
                    yield last + 1, reader.line_num, cells
                last = reader.line_num
        except csv.Error as error:
            if strict or not last:
                reason = f"a quote is not closed where its cell ends ({error})."
                raise InputError(f"{self.where}, line {last + 1}: {reason}") from None

    def columns(
        self, skipped: int, width: int, positions: list[int]
    ) -> tuple[Indices, dict[int, pa.Array]]:
        """The line of each row below `skipped` lines, and those columns as text."""
        records = (record for record in self.records(strict=True) if record[0] > skipped)
        runs: dict[int, list[text.Coded]] = {position: [] for position in positions}
        lines = [np.empty(0, np.intp)]
        while block := list(islice(records, _BLOCK_CELLS // width + 1)):
            for line, _, cells in block:
                if len(cells) < width or "".join(cells[width:]).strip():
                    raise InputError(
                        f"{self.where}, line {line}: the table has {width} columns, but this line "
                        f"has {len(cells)}. Remove it if it is no row, put quotes around a cell "
                        f"that holds {self.delimiter!r}, or set format.delimiter."
                    )
            lines.append(np.array([record[0] for record in block]))
            columns = list(zip(*(record[2] for record in block), strict=False))
            for position, run in runs.items():
                run.append(text.coded(pa.array(columns[position], pa.large_string())))
        return np.concatenate(lines), {at: text.dictionary(run) for at, run in runs.items() if run}
