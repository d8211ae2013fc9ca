"""A table's columns as model inputs, and what about them the model has not seen the like of."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from fedloom import limits
from fedloom.data.columns import Cells, Numbers, Words
from fedloom.data.rows import Floats, Indices, Mask
from fedloom.data.schema import BUCKETS, MAX_DEVIATIONS, Column, comparison, tails
from fedloom.data.schema.compact import NO_CATEGORY, CompactInputs

_BLOCK = 8192  # rows encoded at a time, so that the strided writes stay in the cache
_MOST_DENSE = 2**20  # inputs of a table that is kept expanded, which makes its batches quicker


def encode(
    columns: Sequence[tuple[Column, Cells]], count: int, dtype: DTypeLike
) -> NDArray[Any] | CompactInputs:
    """A missing or wild number becomes the mean, and an unseen or rare category all zeros."""
    widths = [column.width for column, _ in columns]
    is_word = np.array([column.kind == "category" for column, _ in columns], bool)
    places = np.flatnonzero(np.repeat(~is_word, widths))
    numbers = np.zeros((count, len(places)), dtype)
    for start in range(0, count, _BLOCK):
        rows, offset = slice(start, start + _BLOCK), 0
        for column, cells in columns:
            if isinstance(cells, Numbers):
                _standardise(cells.at(rows), column, numbers[rows, offset:])
                offset += column.width
    if not is_word.any():
        return numbers
    codes = [slots(c, cells) for c, cells in columns if isinstance(cells, Words)]
    starts = np.cumsum([0, *widths[:-1]])[is_word]
    compact = CompactInputs(sum(widths), numbers, places, np.column_stack(codes), starts)
    return compact if count * compact.width > _MOST_DENSE else compact.expanded(np.arange(count))


def unfamiliar(owner: str, column: Column, cells: Cells) -> Iterator[str]:
    title, missing = f"{owner}: column '{column.name}'", cells.missing
    if missing == len(cells):
        if missing >= limits.MIN_ROWS or not column.flags_missing:  # or else that may be usual
            yield f"{title} is empty."
    elif isinstance(cells, Words):
        known = np.count_nonzero(slots(column, cells) < len(column.categories))
        if known < (len(cells) - missing) / 2:
            yield f"{title} mostly holds categories that the model does not know."
    elif column.deviation:
        values = cells.at()
        values = values[~np.isin(values, column.sentinels)]
        distances = np.abs(values - column.mean) / column.deviation
        if far := np.count_nonzero(distances > (column.reach or MAX_DEVIATIONS)):
            fate = "count as missing, but trees cut them off" if column.reach else "are cut off"
            yield (
                f"{title} is far outside what the model saw in {far:,} of {len(cells):,} rows. "
                f"These cells {fate}."
            )
        elif column.kind == "number":
            yield from comparison.beside_model(
                f"in {owner[0].lower()}{owner[1:]}", tails.moments(values), column
            )


def slots(column: Column, cells: Words) -> NDArray[np.uint8]:
    """Which of the column's inputs each row sets."""
    known = pa.array([*column.categories, *[""] * column.flags_missing], cells.keys.type)
    keys = cells.keys
    if column.hashed:
        keys = pa.array(np.where((hashes := buckets(cells)) < 0, "", hashes.astype(str)), keys.type)
    found = pc.index_in(keys, known).fill_null(NO_CATEGORY)
    return np.array(found.to_numpy(), np.uint8)[cells.codes]


def buckets(cells: Words) -> Indices:
    """Of each distinct word, and -1 for none."""
    words = cells.keys.to_pylist()
    digests = b"".join(hashlib.blake2s(word.encode(), digest_size=2).digest() for word in words)
    hashes = np.frombuffer(digests, "<u2").astype(np.intp) % BUCKETS
    return np.where([bool(word) for word in words], hashes, -1)


def _standardise(values: Floats, column: Column, out: NDArray[Any]) -> None:
    absent = np.isnan(values)
    for sentinel in column.sentinels:
        absent |= values == sentinel
    if column.bounds:
        values = values.clip(*column.bounds)
    if column.deviation:  # a model has learnt nothing about a column that never varied
        scaled = (values - column.mean) / column.deviation
        if column.reach:
            absent |= np.abs(scaled) > column.reach
        scaled[absent] = 0
        out[:, 0] = scaled.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS, out=scaled)
    if column.flags_missing:
        out[:, 1] = absent
    if column.knots:
        _hats(values, ~absent, column.knots, out[:, 1 + column.flags_missing :])


def _hats(values: Floats, known: Mask, knots: Sequence[float], out: NDArray[Any]) -> None:
    """A value is shared between the knots on either side. Beyond the last, that one has it all."""
    rows = np.flatnonzero(known)
    places = np.interp(values[rows], knots, np.arange(len(knots)))
    below = np.floor(places).astype(np.intp)
    out[rows, np.minimum(below + 1, len(knots) - 1)] = places - below
    out[rows, below] = 1 - (places - below)
