"""One file's cells before they are interpreted, and which of its rows is the header."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from fedloom import limits
from fedloom.config.files import EVERY_COLUMN
from fedloom.data.read import text
from fedloom.data.read.numbers import Readings
from fedloom.data.rows import Indices, Request
from fedloom.data.schema import MAX_TEXT, Column, Kind
from fedloom.data.spelling import is_number, key, tidy
from fedloom.errors import InputError

HEAD_ROWS = 100  # the header is looked for in so many rows
_UNNAMED = re.compile(r"|unnamed: \d+|__index_level_\d+__")  # the index that pandas writes


@dataclass
class Grid:
    where: str  # how messages about it begin
    lines: Sequence[int] | Indices  # the line or row number of each row
    columns: dict[str, pa.Array]  # by tidy name; only those that the request has a use for
    unit: str = "line"
    typed: bool = False  # the source tells text from numbers, and has no totals row
    point_is_usual: bool = True  # for decimals, as it is not between semicolons or tabs
    marks: set[str] = field(default_factory=set)  # proven by cells that are numbers by now
    notes: list[str] = field(default_factory=list)
    categorical: frozenset[str] = frozenset()
    id: str | None = None  # the name of the ID column, whose cells are no numbers

    @cached_property
    def decimal_marks(self) -> set[str]:
        """Those that some column of numbers proves."""
        texts = (raw for name, raw in self.columns.items() if text.is_text(raw) and name != self.id)
        columns = (Readings(text.keys(text.coded(raw)[0])) for raw in texts)
        return self.marks.union(*(c.marks for c in columns if c.valid.mean() > 0.5))

    def place(self, column: str, row: int) -> str:
        return f"{self.unit} {self.lines[row]}, column '{column}'"

    def quote(self, column: str, row: int) -> str:
        cell = self.columns[column][row].as_py()
        return "" if cell in (None, "") else f"The cell in '{column}' holds {str(cell)[:80]!r}."

    def error(self, column: str, row: int, reason: str) -> InputError:
        public = f"{self.where}, {self.place(column, row)}: {reason}"
        return InputError(public, self.quote(column, row))


def markers(request: Request) -> set[str]:
    """The names by which the header row is known."""
    names = (*request.label_names, request.id, *(column.name for column in _expected(request)))
    return {key(name) for name in names if name}


def kinds(request: Request) -> dict[str, Kind]:
    """The kinds of column that the request fixes, by key."""
    declared: dict[str, Kind] = dict.fromkeys(map(key, request.format.categories), "category")
    return declared | {key(column.name): column.kind for column in _expected(request)}


def find_header(
    head: Sequence[Sequence[str]], request: Request, where: str
) -> tuple[int, list[str]]:
    """How many rows come before the data, and the names of the columns."""
    wanted = markers(request) | set(map(key, request.columns))
    keys = [[key(cell) for cell in row] for row in head]
    hits = [len(wanted.intersection(row)) for row in keys]
    # A title may mention the label too, but it fills fewer cells. An index has no name.
    filled = [sum(map(bool, row[1:])) + any(row) for row in keys]
    best = max(range(len(head)), key=lambda row: (hits[row], filled[row], -row))
    is_header = hits[best] > 0 and not _is_data(keys, filled, best, wanted)
    if request.columns and not (is_header and hits[best] > len(request.columns) / 2):
        widest = max(map(len, head))
        start = next(n for n, row in enumerate(head) if len(row) == widest or filled[n] > 1)
        return start, given_names(request, len(head[start]), filled[start], where)
    if wanted and not is_header:
        first = head[filled.index(max(filled))]
        require_columns([c for c in first if key(c) not in wanted], request, where, is_header=False)
    # Dashes under the names are a rule, or a row of units in which no column has one.
    is_ruled = best + 2 < len(head) and not "".join(head[best + 1]).strip("-= ")
    return best + 1 + is_ruled, list(head[best])


def _is_data(keys: list[list[str]], filled: list[int], row: int, wanted: set[str]) -> bool:
    """A row of data can hold a wanted name too, as when the label `spam` has a class `spam`."""
    named = [position for position, cell in enumerate(keys[row]) if cell in wanted]
    below = keys[row + 1 :]
    recurs = all(any(other[at : at + 1] == [keys[row][at]] for other in below) for at in named)
    odd = max(filled[:row], default=0) >= filled[row] or any(map(is_number, keys[row]))
    return recurs and odd


def given_names(request: Request, width: int, filled: int, where: str) -> list[str]:
    """The names for a file with no header row. Rows to score may come without their label."""
    names = list(request.columns)
    labels = set(map(key, request.label_names))
    if width == len(names) - len(labels) and not request.label_required:
        names = [name for name in names if key(name) not in labels]
    if not filled <= len(names) <= width:
        raise InputError(f"{where}: it has {width} columns, but columns lists {len(names)} names.")
    return names + [""] * (width - len(names))


def select(names: Sequence[str], request: Request, where: str) -> dict[int, str]:
    """The position and name of each column to read."""
    if len(names) > limits.MAX_COLUMNS:
        raise InputError(f"{where}: it has more than {limits.MAX_COLUMNS:,} columns.")
    require_columns(names, request, where)
    wanted, ignored = markers(request), set(map(key, request.ignore))
    chosen: dict[str, int] = {}
    for position, name in enumerate(map(key, names)):
        if name not in wanted and (request.expected or name in ignored or is_unnamed(name)):
            continue
        if name in chosen:
            raise InputError(
                f"{where}: columns {chosen[name] + 1} and {position + 1} have the same name, but "
                "for case and spacing. Rename one.",
                f"It is {tidy(names[position])!r}.",
            )
        if len(name) > MAX_TEXT:
            raise InputError(f"{where}: the name of column {position + 1} is too long.")
        chosen[name] = position
    return {position: tidy(names[position]) for position in chosen.values()}


def is_unnamed(name: str) -> bool:
    return _UNNAMED.fullmatch(key(name)) is not None


def header_notes(
    names: Sequence[str], head: Sequence[Sequence[str]], request: Request, where: str
) -> list[str]:
    used = {position for row in head for position, cell in enumerate(row) if cell.strip()}
    notes = [
        f"{where}: column {position + 1} has no name and is left out."
        for position, name in enumerate(names)
        if position in used and is_unnamed(name) and not request.expected
    ]
    present = {key(name): tidy(name) for name in (*names, *request.partition)}
    mentioned = {
        "to ignore": () if request.expected else request.ignore,
        "for format.categories": request.format.categories,
        "for format.missing": [name for name in request.format.missing if name != EVERY_COLUMN],
    }
    for purpose, listed in mentioned.items():
        for name in listed:
            # Rows to score and vertical sites lack columns that the options name for other files.
            is_whole = purpose == "to ignore" or (request.label_required and not request.expected)
            if key(name) not in present and ((hint := _did_you_mean(name, present)) or is_whole):
                notes.append(f"{where}: there is no column '{name}' {purpose}. {hint}".strip())
    return notes


def _did_you_mean(name: str, present: dict[str, str]) -> str:
    close = difflib.get_close_matches(key(name), present, 1)
    return f"Did you mean {present[close[0]][:60]!r}? " if close else ""


def require_columns(
    names: Sequence[str], request: Request, where: str, *, is_header: bool = True
) -> None:
    needed = {column.name: "which the model needs" for column in _expected(request)}
    if request.id and request.id_required:
        needed = {request.id: "the ID"} | needed
    if request.label_required:
        if not request.label_names and request.task != "custom":
            raise InputError(f"{where}: a table needs label, the name of the column to predict.")
        needed = dict.fromkeys(request.label_names, "the label") | needed
    present = {key(name): tidy(name) for name in (*names, *request.partition)}
    if not (absent := [name for name in needed if key(name) not in present]):
        return
    public = f"{where}: there is no column '{absent[0]}', {needed[absent[0]]}."
    if len(absent) > 1:
        public += f" It also lacks {', '.join(map(repr, absent[1:10]))}."
    if not is_header:
        public += " If the file has no header row, list its names under columns."
    # With no header found, these names may be a row of data.
    others = {name: present[name] for name in present.keys() - map(key, needed)}
    shown = ", ".join(repr(name[:60]) for name in list(present.values())[:30])
    raise InputError(public, f"{_did_you_mean(absent[0], others)}Found: {shown}.")


def _expected(request: Request) -> Sequence[Column]:
    return request.expected.columns if request.expected else ()
