"""A column once it is interpreted: what a site says of it, and how it becomes model inputs."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import DTypeLike, NDArray

from fedloom import limits
from fedloom.data import spelling
from fedloom.data.labels import moments
from fedloom.data.read import text
from fedloom.data.rows import Floats, Indices, Mask
from fedloom.data.schema import MAX_CATEGORIES, MAX_TEXT, Column, ColumnProfile
from fedloom.data.schema.compact import NO_CATEGORY, CompactInputs

# In deviations. A training row gets this far only if it alone outweighs 10,000 others, so the
# bound leaves real tails alone and stops a typing error or a sentinel from overflowing a model.
LIMIT = 100.0
_BLOCK = 8192  # rows encoded at a time, so that the strided writes stay in the cache
_MOST_DENSE = 2**20  # inputs of a table that is kept expanded, which makes its batches quicker
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|idx|uid|key|nr|rowid|rownames?)$|^(index|row|no\.?|#)$|^id[\W_]"
    r"|^(row|record|serial|sample|case|customer|patient|account)[\W_]?(id|number|num|no\.?)$)"
    r"|[a-z](Id|ID)$"
)


@dataclass(frozen=True)
class Numbers:
    kind: Literal["number", "date"]
    values: NDArray[Any]  # NaN where missing
    codes: Indices | None = None  # if given, row i holds values[codes[i]], which saves memory

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def at(self, rows: slice | Mask = slice(None)) -> Floats:
        values = self.values[rows] if self.codes is None else self.values.take(self.codes[rows])
        return values.astype(np.float64, copy=False)

    def take(self, indices: Indices) -> Self:
        if self.codes is None:
            return replace(self, values=self.values[indices])
        return replace(self, codes=self.codes[indices])

    @property
    def missing(self) -> int:
        return int(np.isnan(self.at()).sum())

    @property
    def is_empty(self) -> bool:
        return bool(np.isnan(self.values).all())

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(np.ascontiguousarray(self.at()).data).digest()

    def profile(self, name: str, training: Mask) -> ColumnProfile:
        values = self.at(training)
        return ColumnProfile(
            name=name,
            kind="empty" if self.is_empty else self.kind,
            missing=int(np.isnan(values).sum()),
            moments=moments(values),
        )


@dataclass(frozen=True)
class Words:
    keys: pa.Array  # distinct; the empty one stands for missing
    codes: Indices
    kind: Literal["category"] = "category"

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, indices: Indices) -> Self:
        return replace(self, codes=self.codes[indices])

    @property
    def missing(self) -> int:
        return int(text.among(self.keys, [""])[self.codes].sum())

    @property
    def is_empty(self) -> bool:
        """Then other sites decide whether the column holds numbers."""
        words = self.keys.filter(~text.among(self.keys, [""]))
        return len(words) <= 1 and bool(text.among(words, spelling.NO_NUMBER).all())

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(text.digest(self.keys) + self.codes.astype("<i4").tobytes()).digest()

    def profile(self, name: str, training: Mask) -> ColumnProfile:
        counts = np.bincount(self.codes[training], minlength=len(self.keys))
        blank = text.among(self.keys, [""])
        missing = int(counts[blank].sum())
        counts[blank] = 0
        is_free_text = (counts == 1).sum() > counts.sum() / 2
        common = np.flatnonzero((counts >= limits.MIN_ROWS) & ~is_free_text)
        named = zip(self.keys.take(common).to_pylist(), counts[common].tolist(), strict=True)
        ranked = sorted((-count, key) for key, count in named if len(key) <= MAX_TEXT)
        return ColumnProfile(
            name=name,
            kind="empty" if self.is_empty else "category",
            missing=missing,
            categories={key: -count for count, key in ranked[:MAX_CATEGORIES]},
        )

    def slots(self, column: Column) -> NDArray[np.uint8]:
        """The input that each key sets."""
        known = [*column.categories, *([""] if column.flags_missing else [])]
        found = pc.index_in(self.keys, pa.array(known, self.keys.type)).fill_null(NO_CATEGORY)
        return np.array(found.to_numpy(), np.uint8)


Cells = Numbers | Words


def is_identifier(name: str, cells: Cells) -> bool:
    """Whether the column is named like an ID and looks like one.

    Numbered rows would leak their order into the model. IDs in words, each with many rows, would
    be named as categories.
    """
    if cells.kind == "date" or not _ID_NAME.search(name):
        return False
    if isinstance(cells, Words):
        return len(cells.keys) > 2 * limits.MIN_ROWS
    values = cells.at()
    mostly_distinct = len(np.unique(values)) > max(limits.MIN_ROWS, 0.9 * len(values))
    return mostly_distinct and bool((values == np.floor(values)).all())


def blank(kind: str, count: int) -> Cells:
    codes = np.zeros(count, np.int8)
    if kind == "category":
        return Words(pa.array([""], pa.large_string()), codes)
    return Numbers("date" if kind == "date" else "number", np.array([np.nan]), codes)


def conformed(cells: Cells, kind: str) -> Cells | None:
    """The cells as a column of that kind, if they are one or hold nothing."""
    if cells.kind == kind:
        return cells
    return blank(kind, len(cells)) if cells.is_empty else None


def joined(parts: Sequence[Cells]) -> Cells:
    """The parts must be of one kind."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, Words):
        return Words(*text.merged([(p.keys, p.codes) for p in parts if isinstance(p, Words)]))
    return Numbers(first.kind, np.concatenate([p.at() for p in parts if isinstance(p, Numbers)]))


def encode(
    columns: Sequence[tuple[Column, Cells]], count: int, dtype: DTypeLike
) -> NDArray[Any] | CompactInputs:
    """A missing number becomes the mean, and an unseen or rare category all zeros."""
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
    codes = [cells.slots(c).take(cells.codes) for c, cells in columns if isinstance(cells, Words)]
    starts = np.cumsum([0, *widths[:-1]])[is_word]
    compact = CompactInputs(sum(widths), numbers, places, np.column_stack(codes), starts)
    return compact if count * compact.width > _MOST_DENSE else compact.expanded(np.arange(count))


def _standardise(values: Floats, column: Column, out: NDArray[Any]) -> None:
    absent = np.isnan(values)
    if column.deviation:  # a model has learnt nothing about a column that never varied
        scaled = (values - column.mean) / column.deviation
        scaled[absent] = 0
        out[:, 0] = scaled.clip(-LIMIT, LIMIT, out=scaled)
    if column.flags_missing:
        out[:, 1] = absent
