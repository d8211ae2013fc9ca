"""A column once it is interpreted, and what a site says of it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedloom import limits
from fedloom.data import spelling
from fedloom.data.read import text
from fedloom.data.rows import Floats, Indices, Mask
from fedloom.data.schema import MAX_CATEGORIES, MAX_SENTINELS, MAX_TEXT, ColumnProfile, leaks, tails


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

    def profile(self, name: str, training: Mask, probe: leaks.LabelProbe | None) -> ColumnProfile:
        values = self.at()
        wild = tails.wild(values)
        strays, counts = np.unique(values[wild], return_counts=True)
        named = np.flatnonzero(counts >= limits.MIN_ROWS)[:MAX_SENTINELS]
        tame = np.where(wild, np.nan, values)[training]
        return ColumnProfile(
            name=name,
            kind="empty" if self.is_empty else self.kind,
            missing=int(np.isnan(tame).sum()),
            moments=tails.moments(tame),
            sentinels=tuple(strays[named].tolist()),
            wild=int(counts.sum() - counts[named].sum()),
            gives_label=probe.is_told_by(values[probe.rows], ordered=True) if probe else None,
        )

    def is_identifier(self, name: str) -> bool:
        return self.kind == "number" and leaks.numbers_rows(name, self.at())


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

    def profile(self, name: str, training: Mask, probe: leaks.LabelProbe | None) -> ColumnProfile:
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
            gives_label=probe.is_told_by(self.codes[probe.rows], ordered=False) if probe else None,
        )

    def is_identifier(self, name: str) -> bool:
        """IDs in words, each with many rows, would be named as categories."""
        return len(self.keys) > 2 * limits.MIN_ROWS and bool(leaks.ID_NAME.search(name))


Cells = Numbers | Words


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
