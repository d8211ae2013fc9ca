"""Decides what each column of a grid holds, and refuses what could be read in two ways."""

from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fedloom.config.files import FileFormat
from fedloom.data import spelling
from fedloom.data.columns import Cells, Numbers, Words
from fedloom.data.read import dates, numbers, text
from fedloom.data.read.grid import Grid
from fedloom.data.rows import Floats, Mask, Request
from fedloom.data.schema import MAX_MAGNITUDE, Kind
from fedloom.errors import InputError

_TRUTH = {"false": 0.0, "true": 1.0}
_CORRECT = " Correct it, or list it under format.missing if it means no value."
_OR_CODES = " If the column holds codes, list it under format.categories or ignore."
_MOST_NAMED = 100  # columns, for one reason


class _Doubt(Exception):
    """Its arguments are a mask of the rows in doubt, and the reason."""


def interpreted(grid: Grid, kinds: Mapping[str, Kind | None], request: Request) -> dict[str, Cells]:
    """A kind is what that column must hold; without one, most of its cells decide."""
    columns: dict[str, Cells] = {}
    places: dict[str, list[str]] = defaultdict(list)
    counts: Counter[str] = Counter()
    quotes = []
    for name, kind in kinds.items():
        try:
            columns[name] = _cells(grid, name, kind, request)
        except _Doubt as doubt:
            rows, reason = doubt.args
            first = int(np.argmax(rows))
            places[reason].append(grid.place(name, first))
            quotes.append(grid.quote(name, first))
            counts[reason] += int(rows.sum())
    if places:
        faults = " Also ".join(_fault(at, reason, counts[reason]) for reason, at in places.items())
        raise InputError(f"{grid.where}, {faults}", " ".join(quotes[:_MOST_NAMED]))
    return columns


def _fault(places: list[str], reason: str, cells: int) -> str:
    named = places[:_MOST_NAMED]
    more = f" The same goes for {cells - len(named):,} more cells." * (cells > len(named))
    return f"{'; '.join(named)}: {reason}{more}"


def _cells(grid: Grid, name: str, kind: Kind | None, request: Request) -> Cells:
    own = request.missing_in(name)
    absent = [*spelling.MISSING, *own, *map(spelling.value_key, own)]
    cells = None if kind == "category" else _typed(grid.columns[name])
    if cells is not None and kind not in (None, cells.kind) and not cells.is_empty:
        raise _Doubt(~np.isnan(cells.at()), f"a {kind} is expected, not a {cells.kind}.")
    read = _TextColumn(grid, name, kind, request.format, absent).cells() if cells is None else cells
    return _checked(read, absent) if read.kind == "number" else read


def _typed(raw: pa.Array) -> Numbers | None:
    if pa.types.is_timestamp(raw.type) or pa.types.is_date(raw.type):
        return Numbers("date", dates.of_timestamps(raw))
    if pa.types.is_duration(raw.type):
        return Numbers("number", dates.of_timestamps(raw))
    if pa.types.is_decimal(raw.type) or pa.types.is_boolean(raw.type):
        raw = raw.cast(pa.float64())
    if pa.types.is_floating(raw.type) or pa.types.is_integer(raw.type):
        return Numbers("number", raw.to_numpy(zero_copy_only=False))
    return None


def _checked(cells: Numbers, absent: list[str]) -> Numbers:
    sentinels = [float(key) for key in absent if spelling.is_number(key)]
    if sentinels := sentinels + [np.inf, -np.inf] * ("inf" in absent):
        values = np.where(np.isin(cells.values, sentinels), np.nan, cells.values)
        cells = Numbers("number", values, cells.codes)
    extremes = np.fmax.reduce(cells.values, initial=0), np.fmin.reduce(cells.values, initial=0)
    if max(abs(float(extreme)) for extreme in extremes) > MAX_MAGNITUDE:
        reason = f"the number is infinite or too large.{_CORRECT}"
        raise _Doubt(np.abs(cells.at()) > MAX_MAGNITUDE, reason)
    return cells


class _TextColumn:
    """Masks and values here are of its distinct keys, not of its rows."""

    def __init__(
        self, grid: Grid, name: str, kind: Kind | None, format: FileFormat, absent: list[str]
    ) -> None:
        self.grid, self.kind, self.format, self.absent = grid, kind, format, absent
        self.advice = _CORRECT + _OR_CODES * (kind is None)
        written, self.codes = text.coded(grid.columns[name])
        self.keys = text.keys(written)
        self.counts = np.bincount(self.codes, minlength=len(self.keys))
        self.missing = text.among(self.keys, absent) | (self.counts == 0)
        self.present = ~self.missing & ~text.among(self.keys, spelling.NO_NUMBER)

    def cells(self) -> Cells:
        candidates = text.blanked(self.keys, ~self.present)
        if self.kind in (None, "number") and (values := self._numbers(candidates)) is not None:
            return Numbers("number", values, self.codes)
        if self.kind in (None, "date") and (values := self._dates(candidates)) is not None:
            return Numbers("date", values, self.codes)
        keys = text.keys(self.keys, of_values=True)
        missing = self.missing | text.among(keys, self.absent)
        return Words(*text.merged([(text.blanked(keys, missing), self.codes)]))

    def _numbers(self, keys: pa.Array) -> Floats | None:
        truths = text.among(keys, _TRUTH)
        if truths.any() and not (self.present & ~truths).any():
            return np.array([_TRUTH.get(key, np.nan) for key in keys.to_pylist()])
        readings = numbers.Readings(keys)
        if not self._mostly(readings.valid):
            return None
        reason = "this is not a number, as the column's cells must be."
        self._refuse(self.present & ~readings.valid, reason + self.advice)
        return readings.values[self._mark(readings)]

    def _mark(self, readings: numbers.Readings) -> str:
        """The column's own cells settle its decimal mark, or else the file's other columns."""
        proofs = {mark: self.counts[readings.only_with(mark)].sum() for mark in numbers.MARKS}
        if self.format.decimal or any(proofs.values()):
            mark: str = self.format.decimal or max(proofs, key=proofs.__getitem__)
            reason = f"the column's decimal mark is '{mark}' (format.decimal), but not here."
            self._refuse(readings.valid & np.isnan(readings.values[mark]), reason)
            return mark
        if not readings.ambiguous.any():
            return "."
        if len(marks := self.grid.decimal_marks) == 1:
            return min(marks)
        if not self.grid.point_is_usual or marks or text.matches(self.keys, ".*,.*").any():
            reason = "the mark could stand before decimals or between thousands."
            self._refuse(readings.ambiguous, f"{reason} Set format.decimal to '.' or ','.")
        return "."

    def _dates(self, keys: pa.Array) -> Floats | None:
        shaped, readings = dates.readings(keys)
        if not self._mostly(shaped):
            return None
        failures = {order: self.present & np.isnan(days) for order, days in readings.items()}
        likeliest = min(failures, key=lambda order: failures[order].sum())
        order = self.format.dates or likeliest
        doubt = " in the column's order (format.dates), or its year needs four digits"
        doubt = doubt if shaped[failures[order]].all() else ", such as 2024-01-31"
        self._refuse(failures[order], f"this is not a date{doubt}.{self.advice}")
        if not self.format.dates and not any(map(np.any, failures.values())):
            reason = "day and month could be swapped. Set format.dates to day-first or month-first."
            self._refuse(self.present & np.not_equal(*readings.values()), reason)
        return readings[order]

    def _mostly(self, valid: Mask) -> bool:
        """Whether the cells that are not valid are strays in a column of numbers or dates."""
        words = self.present & ~valid
        good, bad = self.counts[valid].sum(), self.counts[words].sum()
        if self.kind is None and words.sum() >= 50 and bad > good / 4:
            return False  # ticket numbers and the like, some of which happen to have no letter
        # Measurements stay measurements even if most cells say "not taken".
        return bool(self.kind or (good and (good >= bad or valid.sum() >= 5 * words.sum())))

    def _refuse(self, keys: Mask, reason: str) -> None:
        if keys.any():
            raise _Doubt(keys[self.codes], reason)
