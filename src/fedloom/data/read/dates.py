"""Dates as people write them, as days since 1970."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedloom.data.read import text
from fedloom.data.rows import Floats, Mask

# Three parts, and perhaps a time. Whether they make a date is for pandas to say.
_PARTS = (
    r"(?P<day>(?:\d{1,4}|[a-z]{3,9})[-/., ]+(?:\d\d?|[a-z]{3,9})[-/., ]+\d{1,4})"
    r"(?:,?[ t](?P<time>\d\d?:.*))?"
)
_VERSION = r"(\d\.\d\d?|\d\d\.\d)\.\d\d"
_EITHER_CENTURY = r"\d\d?\D.*\D([3-5]\d|6[0-8])"  # 19xx for spreadsheets, and 20xx for POSIX
_DAYS = ["%Y %m %d", "%d %b %Y", "%b %d %Y", "%d %b %y"]
_ORDERS = {"day-first": ["%d %m %Y", "%d %m %y"], "month-first": ["%m %d %Y", "%m %d %y"]}
_CLOCKS = ["%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M%p", "%I:%M:%S%p", "%I:%M:%S.%f%p"]
_TIMES = ["ISO8601", *(f"%Y-%m-%d {clock}{zone}" for zone in ("", "%z") for clock in _CLOCKS)]
_PER_DAY = {"s": 86_400, "ms": 86_400e3, "us": 86_400e6, "ns": 86_400e9}


def of_timestamps(cells: pa.Array) -> Floats:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    ticks: Floats = cells.cast(pa.int64()).cast(pa.float64(), safe=False).to_numpy(False)
    return ticks / _PER_DAY[cells.type.unit]


def readings(keys: pa.Array) -> tuple[Mask, dict[str, Floats]]:
    """Which keys are written as dates, and what each is worth in either order; NaN if nothing."""
    shaped = text.matches(keys, _PARTS) & ~text.matches(keys, _VERSION)
    days = {order: np.full(len(keys), np.nan) for order in _ORDERS}
    keys = keys.filter(shaped)
    try:
        exact = of_timestamps(pc.ascii_upper(keys).cast(pa.timestamp("us")))
        fits, found = ~np.isnan(exact), dict.fromkeys(_ORDERS, exact)
    except pa.ArrowInvalid:  # not all in ISO form
        fits, found = _by_parts(pc.extract_regex(keys, f"^{_PARTS}$"))
    for order, values in days.items():
        values[shaped] = found[order]
    shaped[shaped] = fits
    return shaped, days


def _by_parts(parts: pa.StructArray) -> tuple[Mask, dict[str, Floats]]:
    """Days and times repeat, so each distinct one is parsed once."""
    times, codes = text.coded(parts.field("time"))
    clocks = times.to_pandas().str.upper().str.replace(" ", "").str.replace("UTC", "Z")
    has_halves = clocks.str.endswith(
        "M"
    ).any()  # a layout that fails costs as much as one that fits
    likeliest = sorted(_TIMES, key=lambda layout: ("%p" in layout) != has_halves)
    seconds = _seconds("1970-01-01 " + clocks.replace("", "00:00"), likeliest)[codes]
    days, codes = text.coded(parts.field("day"))
    spaced = days.to_pandas().str.replace(r"([a-z]{3})?[a-z]*[-/., ]+", r"\1 ", regex=True)
    first, second = (_seconds(spaced, _DAYS + layouts) for layouts in _ORDERS.values())
    second = np.where(text.matches(days, r".*\..*"), first, second)  # dots mean day-first
    fits = ~np.isnan(np.fmin(first, second)[codes] + seconds)
    seconds[text.matches(days, _EITHER_CENTURY)[codes]] = np.nan
    midnights = zip(_ORDERS, (first, second), strict=True)
    return fits, {order: (start[codes] + seconds) / 86_400 for order, start in midnights}


def _seconds(written: pd.Series[str], layouts: Sequence[str]) -> Floats:
    """Since 1970, by the first layout that fits."""
    seconds = np.full(len(written), np.nan)
    for layout in layouts:
        if (unread := np.isnan(seconds)).any():
            moments = pd.to_datetime(written[unread], format=layout, errors="coerce", utc=True)
            seconds[unread] = (moments - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
    return seconds
