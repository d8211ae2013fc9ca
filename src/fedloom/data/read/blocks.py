"""Delimited text through Arrow, a block of lines at a time, with the line that each row is on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from fedloom.data.read import text
from fedloom.data.rows import Indices, Mask
from fedloom.errors import InputError

NULLS = ["", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "#N/A"]  # among floats
CODED, FLOAT = pa.dictionary(pa.int32(), pa.string()), pa.float64()
BLOCK, BLOCK_PER_COLUMN = 1 << 21, 1 << 12  # characters; the larger counts


class RawRow(NamedTuple):
    line: int
    width: int
    text: str


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    where: str

    def raw_rows(self, block: str, line: int) -> tuple[list[RawRow], RawRow]:
        """The rows that are not blank, and what follows them: nothing, unless a quote is open."""
        mark = self.delimiter
        rows: list[RawRow] = []
        if mark == " " or f'{mark} "' in block:  # Arrow takes a quote only at a cell's very start
            block = re.sub(f'(?m)("[^"]*")|(^|{re.escape(mark)}) +', r"\1\2", block)

        def keep(row: Any) -> str:
            start = rows[-1].line + rows[-1].text.count("\n") + 1 if rows else line
            written = row.text[1:].replace(f"\n{mark}", "\n")
            rows.append(RawRow(start, row.actual_columns - 1, written))
            return "skip"

        # Arrow hands over the rows that do not fit. With a further cell, none fits one column.
        widened = mark + block.replace("\n", f"\n{mark}")
        self._parse(widened.encode(), 1, {0: pa.string()}, misfit=keep)
        return [row for row in rows[:-1] if row.text.strip(f'{mark}" \t\xa0\x1a')], rows[-1]

    def cells(self, rows: Sequence[RawRow]) -> list[list[str]]:
        width = max(row.width for row in rows)
        evened = "".join(row.text + self.delimiter * (width - row.width) + "\n" for row in rows)
        table = self._parse(evened.encode(), width, dict.fromkeys(range(width), pa.string()))
        found = zip(*table.to_pydict().values(), strict=True)
        return [list(cells[: row.width]) for row, cells in zip(rows, found, strict=True)]

    def columns(
        self, stream: TextIO, skipped: int, widths: range, types: dict[int, Any], decimal: str
    ) -> tuple[Indices, dict[int, pa.Array]]:
        """The line of each row below `skipped` lines, which has one of the `widths`; its cells."""
        stream.seek(0)
        for _ in range(skipped):
            stream.readline()
        # Floats grow in place: joining them at the end would hold each twice.
        runs: dict[int, Any] = {at: bytearray() if t == FLOAT else [] for at, t in types.items()}
        lines, line, rest = [np.arange(0)], skipped + 1, ""
        size = max(BLOCK, widths[-1] * BLOCK_PER_COLUMN)
        while len(rest) < size and (block := stream.read(size) + stream.readline()):
            block = rest + block.removesuffix("\n") + "\n"
            if found := self._line_by_line(block, widths[-1], types, decimal):
                table, filled = found
                lines.append(line + np.flatnonzero(filled))
                line, rest = line + len(filled), ""
            else:
                rows, (line, _, rest) = self.raw_rows(block, line)
                if not rows:
                    continue
                lines.append(np.array([row.line for row in rows]))
                evened = "".join(self._evened(row, widths) for row in rows)
                table = self._parse(evened.encode(), widths[-1], types, decimal)
            for run, cells in zip(runs.values(), map(text.whole, table.columns), strict=False):
                if cells.type == FLOAT:
                    run.extend(cells.to_numpy(zero_copy_only=False).data)
                else:
                    run.append(text.coded(cells) if cells.type == CODED else cells)
        if rest:
            raise self.open_quote(line)
        return np.concatenate(lines), {at: _joined(runs.pop(at)) for at in types if runs[at]}

    def open_quote(self, line: int) -> InputError:
        return InputError(f"{self.where}, line {line}: a quote is not closed where its cell ends.")

    def _line_by_line(
        self, block: str, width: int, types: dict[int, Any], decimal: str
    ) -> tuple[pa.Table, Mask] | None:
        """Most blocks need no evening out: each line is one full row or, by the mask, empty."""
        if '"' in block:
            _, rest = self.raw_rows(block[block.rstrip().rfind("\n") + 1 :], 0)
            if rest.text or f'{self.delimiter} "' in block:
                return None
        try:
            table = self._parse(content := block.encode(), width, types, decimal)
        except pa.ArrowInvalid:
            return None
        ends = np.flatnonzero(np.frombuffer(content, np.uint8) == ord("\n"))
        filled = np.diff(ends, prepend=-1) > 1
        is_regular = 0 < len(table) == filled.sum() and not _has_blank_row(table)
        return (table, filled) if is_regular else None

    @cached_property
    def _sound_row(self) -> re.Pattern[str]:
        mark = re.escape(self.delimiter)
        cell = f'(?:"(?:[^"]++|"")*+" *|[^"{mark}\n][^{mark}\n]*|)'
        return re.compile(f"{cell}(?:{mark}{cell})*+")

    def _evened(self, row: RawRow, widths: range) -> str:
        if "\n" in row.text and not self._sound_row.fullmatch(row.text):
            raise self.open_quote(row.line)  # Arrow would take the next quote for its end
        if row.width == widths[-1]:
            return row.text + "\n"
        kept, *surplus = row.text.rsplit(self.delimiter, max(0, row.width - widths[-1]))
        if row.width < widths[0] or any(cell.strip() not in ("", '""') for cell in surplus):
            raise InputError(
                f"{self.where}, line {row.line}: the table has {widths[0]} columns, but this line "
                f"has {row.width}. Remove it if it is no row, put quotes around a cell that holds "
                f"{self.delimiter!r}, or set format.delimiter."
            )
        return kept + self.delimiter * (widths[-1] - row.width) + "\n"

    def _parse(
        self,
        content: bytes,
        width: int,
        types: dict[int, Any],
        decimal: str = ".",
        misfit: Any = None,
    ) -> pa.Table:
        return csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(
                column_names=list(map(str, range(width))),
                block_size=len(content) + 1,
                use_threads=not misfit,
            ),
            csv.ParseOptions(delimiter=self.delimiter, invalid_row_handler=misfit),
            csv.ConvertOptions(
                column_types={str(position): kind for position, kind in types.items()},
                include_columns=list(map(str, types)),
                null_values=NULLS,
                decimal_point=decimal,
                check_utf8=False,
            ),
        )


def _has_blank_row(table: pa.Table) -> bool:
    blank = np.ones(len(table), bool)
    for cells in sorted(map(text.whole, table.columns), key=text.is_text):  # floats are quickest
        if text.is_text(cells):
            blank &= text.among(pc.utf8_trim_whitespace(text.as_text(cells)), ["", "\x1a"])
        else:
            blank &= text.mask(cells.is_null())
        if not blank.any():
            return False
    return True


def _joined(runs: bytearray | list[Any]) -> pa.Array:
    if isinstance(runs, bytearray):
        return pa.array(np.frombuffer(runs))
    if not isinstance(runs[0], tuple):
        return pa.concat_arrays(runs)
    distinct, codes = text.merged(runs)
    return pa.DictionaryArray.from_arrays(codes, distinct, safe=False)
