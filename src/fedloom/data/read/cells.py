"""Decides what each column of a grid holds, and refuses what could be read in two ways."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedloom.data import spelling
from fedloom.data.columns import Cells, Numbers, Words
from fedloom.data.read import dates, numbers, text
from fedloom.data.read.grid import Grid
from fedloom.data.rows import Floats, Indices, Mask, Request
from fedloom.data.schema import MAX_MAGNITUDE, Kind
from fedloom.errors import InputError

_TRUTH = {"false": 0.0, "true": 1.0}
_CORRECT = "Correct it, or list it under format.missing if it means no value."
_OR_CODES = " If the column holds codes, list it under format.categories or ignore."


@dataclass(frozen=True)
class _Distinct:
    """A column of text as its distinct keys."""

    name: str
    keys: pa.Array
    codes: Indices
    counts: Indices
    missing: Mask
    present: Mask  # neither missing nor one of the words for no number


class Interpreter:
    def __init__(self, grid: Grid, request: Request) -> None:
        self._grid = grid
        self._format = request.format
        self._id = spelling.key(request.id or "")
        self._missing = [*spelling.MISSING, *map(spelling.value_key, request.missing)]
        self._missing += map(spelling.key, request.missing)
        self._sentinels = [float(key) for key in self._missing if spelling.is_number(key)]

    def cells(self, name: str, kind: Kind | None = None) -> Cells:
        """`kind` is what the column must hold; without it, most of its cells decide."""
        raw = self._grid.columns[name]
        if kind != "category" and (typed := self._typed(name, raw)) is not None:
            if kind not in (None, typed.kind) and not typed.is_empty:
                row = int(np.argmax(~np.isnan(typed.at())))
                raise self._grid.error(name, row, f"a {kind} is expected, not a {typed.kind}.")
            return typed
        column = self._distinct(name)
        if kind in (None, "number") and (values := self._numbers(column, kind)) is not None:
            return self._checked(name, Numbers("number", values, column.codes))
        if kind in (None, "date") and (values := self._dates(column, kind)) is not None:
            return Numbers("date", values, column.codes)
        keys = text.keys(column.keys, of_values=True)
        missing = column.missing | text.among(keys, self._missing)
        return Words(*text.merged([(pc.if_else(missing, "", keys), column.codes)]))

    def _typed(self, name: str, raw: pa.Array) -> Numbers | None:
        if pa.types.is_timestamp(raw.type) or pa.types.is_date(raw.type):
            return Numbers("date", dates.of_timestamps(raw))
        if pa.types.is_duration(raw.type):
            return Numbers("number", dates.of_timestamps(raw))
        if pa.types.is_decimal(raw.type) or pa.types.is_boolean(raw.type):
            raw = raw.cast(pa.float64())
        if pa.types.is_floating(raw.type) or pa.types.is_integer(raw.type):
            return self._checked(name, Numbers("number", raw.to_numpy(zero_copy_only=False)))
        return None

    def _checked(self, name: str, cells: Numbers) -> Numbers:
        values = cells.values
        sentinels = self._sentinels + [np.inf, -np.inf] * ("inf" in self._missing)
        if sentinels:
            values = np.where(np.isin(values, sentinels), np.nan, values)
        cells = Numbers("number", values, cells.codes)
        largest = np.fmax.reduce(values, initial=0), np.fmin.reduce(values, initial=0)
        if max(abs(float(extreme)) for extreme in largest) > MAX_MAGNITUDE:
            row = int(np.argmax(np.abs(cells.at()) > MAX_MAGNITUDE))
            raise self._grid.error(name, row, f"the number is infinite or too large. {_CORRECT}")
        return cells

    def _distinct(self, name: str) -> _Distinct:
        written, codes = text.coded(self._grid.columns[name])
        keys = text.keys(written)
        counts = np.bincount(codes, minlength=len(keys))
        missing = text.among(keys, self._missing) | (counts == 0)
        present = ~missing & ~text.among(keys, spelling.NO_NUMBER)
        return _Distinct(name, keys, codes, counts, missing, present)

    def _numbers(self, column: _Distinct, kind: Kind | None) -> Floats | None:
        truths = text.among(column.keys, _TRUTH)
        if truths.any() and not (column.present & ~truths).any():
            return np.array([_TRUTH.get(key, np.nan) for key in column.keys.to_pylist()])
        readings = numbers.Readings(pc.if_else(column.present, column.keys, ""))
        if kind is None and not _mostly(column, readings.valid):
            return None
        if (stray := column.present & ~readings.valid).any():
            reason = f"this is not a number, as the column's cells must be. {_CORRECT}"
            raise self._error(column, stray, reason + _OR_CODES * (kind is None))
        return readings.values[self._mark(column, readings)]

    def _mark(self, column: _Distinct, readings: numbers.Readings) -> str:
        """The column's own cells settle its decimal mark, or else the file's other columns."""
        proofs = {mark: column.counts[readings.only_with(mark)].sum() for mark in numbers.MARKS}
        if self._format.decimal or any(proofs.values()):
            likeliest = max(proofs, key=lambda mark: proofs[mark])
            mark: str = self._format.decimal or likeliest
            if (odd := readings.valid & np.isnan(readings.values[mark])).any():
                reason = f"the column's decimal mark is '{mark}' (format.decimal), but not here."
                raise self._error(column, odd, reason)
            return mark
        if not readings.ambiguous.any():
            return "."
        if len(self._file_marks) == 1:
            return next(iter(self._file_marks))
        has_comma = text.matches(column.keys, ".*,.*").any()
        if self._grid.point_is_usual and "," not in self._file_marks and not has_comma:
            return "."
        raise self._error(
            column,
            readings.ambiguous,
            "the mark could stand before decimals or between thousands. Set format.decimal to "
            "'.' or ','.",
        )

    @cached_property
    def _file_marks(self) -> set[str]:
        return self._grid.marks | numbers.proven_marks(
            text.keys(text.coded(raw)[0])
            for name, raw in self._grid.columns.items()
            if text.is_text(raw) and spelling.key(name) != self._id
        )

    def _dates(self, column: _Distinct, kind: Kind | None) -> Floats | None:
        shaped = column.present & text.matches(column.keys, dates.SHAPE)
        if kind is None and not _mostly(column, shaped):
            return None
        readings = {order: np.full(len(shaped), np.nan) for order in dates.ORDERS}
        for order, days in dates.readings(column.keys.filter(shaped)).items():
            readings[order][shaped] = days
        failures = {order: column.present & np.isnan(days) for order, days in readings.items()}
        order = self._format.dates or min(failures, key=lambda order: failures[order].sum())
        if failures[order].any():
            doubt = " in the column's order (format.dates), or its year needs four digits"
            doubt *= bool(shaped[failures[order]].all())
            reason = f"this is not a date{doubt or ', such as 2024-01-31'}. {_CORRECT}"
            raise self._error(column, failures[order], reason + _OR_CODES * (kind is None))
        day_first, month_first = readings.values()
        differs = column.present & (day_first != month_first)
        if not self._format.dates and differs.any() and not any(map(np.any, failures.values())):
            reason = "day and month could be swapped. Set format.dates to day-first or month-first."
            raise self._error(column, differs, reason)
        return readings[order]

    def _error(self, column: _Distinct, keys: Mask, reason: str) -> InputError:
        rows = keys[column.codes]
        if (others := int(rows.sum()) - 1) > 0:
            reason += f" The same goes for {others:,} more of its cells."
        return self._grid.error(column.name, int(np.argmax(rows)), reason)


def _mostly(column: _Distinct, valid: Mask) -> bool:
    """Whether the cells that are not valid are strays in a column of numbers or dates."""
    words = column.present & ~valid
    good, bad = column.counts[valid].sum(), column.counts[words].sum()
    if words.sum() >= 50 and bad > good / 4:
        return False  # ticket numbers and the like, some of which happen to have no letter
    # Measurements stay measurements even if most cells say "not taken".
    return bool(good and (good >= bad or valid.sum() >= 5 * words.sum()))
