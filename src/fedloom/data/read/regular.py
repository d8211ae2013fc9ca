"""The fast way through a CSV file in which each line is one row: Arrow, a block at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedloom.data.read import grid, numbers, text
from fedloom.data.rows import Floats, Request
from fedloom.data.spelling import is_number, key

_NULLS = ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A"]
_BLOCK_BYTES = 1 << 20
_THREADS = 4


@dataclass(frozen=True)
class Plan:
    """How Arrow is to read each column, judged by the first rows."""

    delimiter: str
    width: int
    types: dict[int, pa.DataType]  # by position
    mark: str
    proven: set[str]  # the decimal marks that those rows prove

    @classmethod
    def of(
        cls,
        delimiter: str,
        width: int,
        chosen: dict[int, str],
        sample: list[list[str]],
        request: Request,
    ) -> Self:
        id_key = key(request.id or "")
        worded = {name for name, kind in grid.kinds(request).items() if kind != "number"}
        worded |= {id_key, key(request.label or "") * (request.task == "classification")}
        coded = pa.dictionary(pa.int32(), pa.string())
        types = {at: pa.large_string() if key(n) == id_key else coded for at, n in chosen.items()}
        cells = {at: _long_numbers(sample, at) for at, n in chosen.items() if key(n) not in worded}
        marked = [cell.lower() for column in cells.values() for cell in column]
        proven = numbers.Readings(pa.array(marked, pa.large_string())).marks
        mark = request.format.decimal or (min(proven) if len(proven) == 1 else None)
        for position, column in cells.items():
            # Under a mark that is only assumed, 1.234 has to wait for the rest of the file.
            settled = {*"".join(column)}.intersection(numbers.MARKS) <= {mark}
            if column and settled and (mark or delimiter == ","):
                types[position] = pa.float64()
        return cls(delimiter, width, types, mark or ".", proven)


def read(content: bytes, skipped: int, plan: Plan) -> dict[int, pa.Array] | None:
    """The columns below `skipped` lines; None unless each line is one row that is not blank."""
    start, end = _body(content, skipped, plan.delimiter)
    # Arrow would keep the quotes of `a, "b"` as a part of the cell.
    spaced_quote = content.find(b'"', start) >= 0 and f'{plan.delimiter} "'.encode() in content
    if start >= end or spaced_quote or not plan.types:
        return None
    blocks = list(_blocks(content, start, end, max(_BLOCK_BYTES, plan.width * 4096)))
    count = blocks[-1][1].stop
    floats = {at: np.empty(count) for at, kind in plan.types.items() if kind == pa.float64()}
    try:
        with ThreadPoolExecutor(min(_THREADS, pa.cpu_count())) as pool:
            runs = list(pool.map(lambda block: _parse(block[0], block[1], plan, floats), blocks))
    except pa.ArrowInvalid:
        return None
    return {
        at: pa.array(floats[at]) if at in floats else _joined([run.pop(at) for run in runs])
        for at in plan.types
    }


def _long_numbers(sample: list[list[str]], position: int) -> list[str]:
    """Short cells have few distinct values, whose codes take less memory than floats."""
    cells = (row[position].strip() for row in sample if position < len(row))
    filled = [cell for cell in cells if cell not in _NULLS]
    is_long = any(len(cell) > 4 for cell in filled)
    # A float would lose the zeros or digits of a postcode or an account number.
    is_code = any(
        cell.isdigit() and (cell[:-1].startswith("0") or len(cell) > 15) for cell in filled
    )
    is_plain = all(is_number(cell.replace(",", ".")) for cell in filled)
    return filled if is_long and is_plain and not is_code else []


def _body(content: bytes, skipped: int, delimiter: str) -> tuple[int, int]:
    """Where the rows start and end, without the blank lines that follow them."""
    start = 0
    for _ in range(skipped):
        start = content.find(b"\n", start) + 1 or len(content)
    if len(content[:start].splitlines()) != skipped:  # some line ends in a bare CR
        return 0, 0
    tail = content[-_BLOCK_BYTES:]
    last = len(content) - len(tail) + len(tail.rstrip(f"{delimiter} \r\n".encode()))
    end = content.find(b"\n", last)
    return start, len(content) if end < 0 else end


def _blocks(content: bytes, start: int, end: int, size: int) -> Iterator[tuple[pa.Buffer, slice]]:
    """Runs of whole lines, each with the rows that it must fill."""
    row = 0
    while start < end:
        stop = content.find(b"\n", start + size, end - 1)
        stop = end if stop < 0 else stop
        block = pa.py_buffer(content)[start:stop]
        count = int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))) + 1
        yield block, slice(row, row + count)
        start, row = stop + 1, row + count


def _parse(block: pa.Buffer, rows: slice, plan: Plan, floats: dict[int, Floats]) -> dict[int, Any]:
    """Writes the block's floats into place, and returns its other columns."""
    table = pyarrow.csv.read_csv(
        pa.BufferReader(block),
        pyarrow.csv.ReadOptions(
            column_names=list(map(str, range(plan.width))),
            block_size=min(block.size + 1, 2**31 - 1),
            use_threads=False,
        ),
        pyarrow.csv.ParseOptions(delimiter=plan.delimiter),
        pyarrow.csv.ConvertOptions(
            column_types={str(position): kind for position, kind in plan.types.items()},
            include_columns=list(map(str, plan.types)),
            null_values=_NULLS,
            decimal_point=plan.mark,
            check_utf8=False,
        ),
    )
    columns = dict(zip(plan.types, map(text.whole, table.columns), strict=True))
    if len(table) != rows.stop - rows.start or _has_blank_row(list(columns.values())):
        raise pa.ArrowInvalid("not one row to a line")
    for position, values in floats.items():
        values[rows] = columns.pop(position).to_numpy(zero_copy_only=False)
    return {
        position: text.coded(cells) if pa.types.is_dictionary(cells.type) else cells
        for position, cells in columns.items()
    }


def _has_blank_row(columns: list[pa.Array]) -> bool:
    blank = np.ones(len(columns[0]), bool)
    for cells in sorted(columns, key=text.is_text):  # numbers are the quickest to tell
        if text.is_text(cells):
            blank &= text.among(pc.utf8_trim_whitespace(text.as_text(cells)), [""])
        else:
            blank &= text.mask(cells.is_null())
        if not blank.any():
            return False
    return True


def _joined(runs: list[Any]) -> pa.Array:
    return text.dictionary(runs) if isinstance(runs[0], tuple) else pa.concat_arrays(runs)
