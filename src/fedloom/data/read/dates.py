"""Dates as people write them, as days since 1970."""

import re
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedloom.data.read import text
from fedloom.data.rows import Floats

ORDERS = ("day-first", "month-first")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*\\.?"
_YEAR = r"(?:\d{4}|\d\d)"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?"
    rf"|\d\d?[-/]\d\d?[-/]{_YEAR}|\d\d?\. ?\d\d?\. ?\d{{4}}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?\.?[- ]{_MONTH},?[- ]{_YEAR}|{_MONTH} \d\d?,? \d{{4}}"
)
_TIME = (
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? ?"
    r"(?P<half>[ap]m)? ?(?:z|utc|(?P<sign>[+-])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?"
)
SHAPE = f"(?P<date>{_DATE})(?:,?[ t]{_TIME})?"
_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def of_timestamps(cells: pa.Array) -> Floats:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks: Floats = cells.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(False)
    return ticks / _PER_DAY[cells.type.unit]


def readings(keys: pa.Array) -> dict[str, Floats]:
    """What each key, which has SHAPE, is worth in either order; NaN if it is no date."""
    try:
        return dict.fromkeys(ORDERS, of_timestamps(pc.ascii_upper(keys).cast(pa.timestamp("us"))))
    except pa.ArrowInvalid:  # not all in ISO form
        fields = pc.extract_regex(keys, f"^{SHAPE}$")
        distinct, codes = text.coded(fields.field("date"))
        written, seconds = distinct.to_pylist(), _seconds(fields)
        days = {order: np.array([_days(day, order) for day in written])[codes] for order in ORDERS}
        return {order: (days[order] * 86_400 + seconds) / 86_400 for order in ORDERS}


def _seconds(fields: pa.StructArray) -> Floats:
    """From the date's midnight in UTC."""

    def number(name: str) -> Floats:
        digits = fields.field(name)
        values: Floats = pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64()).to_numpy()
        return values

    half, hour = fields.field("half"), number("hour")
    hour = np.where(text.among(half, [""]), hour, hour % 12 + 12 * text.among(half, ["pm"]))
    sign = np.where(text.among(fields.field("sign"), ["-"]), -1, 1)
    minutes = (
        60 * hour + number("minute") - sign * (60 * number("zone_hour") + number("zone_minute"))
    )
    seconds: Floats = 60 * minutes + number("second")
    return seconds


def _days(written: str, order: str) -> float:
    try:
        return (date(*_calendar(written, order)) - date(1970, 1, 1)).days
    except ValueError:
        return np.nan


def _calendar(written: str, order: str) -> tuple[int, int, int]:
    first, second, third = re.findall(r"\d+|[a-z]+", written)
    if first.isdigit() and len(first) == 4:
        return int(first), int(second), int(third)
    # Nobody writes the month first with dots.
    day_first = first.isdigit() and (second.isalpha() or "." in written or order == "day-first")
    day, month = (first, second) if day_first else (second, first)
    year = int(third)
    if len(third) == 2:
        if 30 <= year < 69:  # spreadsheets take these for 19xx and POSIX for 20xx
            raise ValueError("the century is ambiguous")
        year += 2000 if year < 30 else 1900
    return year, int(month) if month.isdigit() else _MONTHS.index(month[:3]) + 1, int(day)
