"""Rows from an .npz file. They reach the model as they are, unscaled."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedloom import limits
from fedloom.data import ids, shaped
from fedloom.data.labels import Labelled
from fedloom.data.rows import Indices, Mask, Request
from fedloom.data.schema import FeatureProfile, Features, Form
from fedloom.errors import InputError

Array = NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class Identified(Labelled):
    """Rows whose IDs are in NumPy arrays: Arrow would bring pandas with it."""

    ids: Array | None
    written_ids: Array | None

    @property
    def missing_cells(self) -> int:
        return 0

    def id_order(self) -> Indices:
        return np.arange(self.count) if self.ids is None else np.argsort(self.ids, kind="stable")

    def _taken(self, indices: Indices, **fields: Any) -> Self:
        if self.ids is not None and self.written_ids is not None:
            fields |= {"ids": self.ids[indices], "written_ids": self.written_ids[indices]}
        return super()._taken(indices, **fields)

    def _digest_with(self, inputs: bytes) -> str:
        heading = json.dumps([self.count, None if self.ids is None else self.ids.tolist()])
        labels = self.labels.digest if self.labels else b""
        return hashlib.sha256(heading.encode() + labels + inputs).hexdigest()


@dataclass(frozen=True, kw_only=True)
class ArrayRows(Identified):
    x: Array

    @property
    def has_features(self) -> bool:
        return 0 not in self.x.shape[1:]

    @cached_property
    def digest(self) -> str:
        content = hashlib.sha256(f"{self.x.dtype.str}{self.x.shape}".encode())
        content.update(np.ascontiguousarray(self.x).reshape(-1).view(np.uint8).data)
        return self._digest_with(content.digest())

    @property
    def _layout(self) -> Form:
        """Bytes are pixels. Wider integers are indices, as an embedding takes them."""
        is_index = self.x.dtype.kind in "iu" and self.x.dtype != np.uint8
        return "integer array" if is_index else "array"

    def take(self, indices: Indices) -> Self:
        return self._taken(indices, x=self.x[indices])

    def compared_columns(self) -> Iterator[Array]:
        """A sample of them. Rows that differ only elsewhere merely share their lot."""
        flat = self.x.reshape(self.count, -1)
        return iter(flat[:, :: flat.shape[1] // 32 + 1].T.copy())

    def feature_profile(self, training: Mask) -> FeatureProfile:
        return FeatureProfile(layout=self._layout, shape=self.x.shape[1:])

    def inputs(self, features: Features, dtype: DTypeLike) -> Array:
        if features.layout == "table":
            raise InputError(f"{self.owner} has arrays, but the model takes a table.")
        if features.shape not in (None, self.x.shape[1:]):
            raise InputError(
                f"{self.owner} has rows of shape {self.x.shape[1:]}, but the model takes "
                f"{features.shape}."
            )
        if features.layout == "integer array" and self.x.dtype.kind == "f":
            raise InputError(f"{self.owner} has {self.x.dtype} in x, but the model takes integers.")
        layout = self._layout if features.layout == "loader" else features.layout
        return np.require(self.x, np.int64 if layout == "integer array" else dtype, ("C", "W"))


def is_npz(content: bytes) -> bool:
    # A zip file opens with its first member's name, whose length is at byte 26.
    name_end = 30 + int.from_bytes(content[26:28], "little")
    return content.startswith(b"PK\x03\x04") and content[30:name_end].endswith(b".npy")


def load_npz(content: bytes, where: str) -> dict[str, Array]:
    try:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            return {name: archive[name] for name in ("x", "y", "id") if name in archive}
    except (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{where}: cannot read the arrays. They must hold numbers or text, not Python objects.",
            f"NumPy says: {error}",
        ) from None


def array_rows(arrays: dict[str, Array], request: Request, where: str) -> ArrayRows:
    needs_y = request.label_required and not request.own_loss
    needed = {"x": request.label_required or "y" not in arrays, "y": needs_y}
    for name, required in (needed | {"id": request.id_required}).items():
        if required and name not in arrays:
            raise InputError(f"{where}: no array '{name}'. Save it with numpy.savez({name}=...).")
    if len({array.shape[:1] for array in arrays.values()} | {()}) != 2 or not all(
        array.ndim for array in arrays.values()
    ):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"{where}: the arrays must have one entry per row, but are {shapes}.")
    count = len(next(iter(arrays.values())))
    x = arrays.get("x", np.empty((count, 0)))
    _require_numbers(x, where)
    written, canonical = read_ids(arrays.get("id"), request, where)
    labels = None
    if "y" in arrays and not request.only_scored:
        labels = shaped.of_array(request, arrays["y"])
    elif request.label_required:
        labels = shaped.of_nothing(request, count)
    return ArrayRows(
        owner=request.owner,
        count=count,
        x=x[:, None] if x.ndim == 1 else x,
        labels=labels,
        ids=canonical,
        written_ids=written,
    )


def read_ids(
    given: Array | None, request: Request, where: str
) -> tuple[Array | None, Array | None]:
    """The IDs as written and in canonical form."""
    if given is None:
        return None, None
    if given.ndim != 1:
        raise InputError(f"{where}: the IDs have shape {given.shape}, but each row needs one.")
    is_float = given.dtype.kind == "f"
    written = [
        v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in given.tolist()
    ]
    canonical = [ids.canonical(text) for text in written]
    if "" in canonical or (is_float and np.isnan(given).any()):
        raise InputError(f"{where}: an ID is empty.")
    too_large = is_float and (np.abs(given) >= 2.0 ** (np.finfo(given.dtype).nmant + 1)).any()
    if too_large or any(map(re.compile(ids.ROUNDED).match, canonical)):
        raise InputError(f"{where}: {ids.ROUNDED_REASON}")
    if request.unique_ids and (repeats := len(canonical) - len(set(canonical))):
        raise ids.repeated(request, repeats, Counter(canonical).most_common(1)[0][0])
    return np.array(written, object), np.array(canonical, object)


def _require_numbers(x: Array, where: str) -> None:
    if x.dtype.kind not in "biuf" or x.ndim > 16:
        raise InputError(f"{where}: x must hold numbers, in at most 16 dimensions.")
    # The extremes are NaN if any value is, and finding them needs no second array.
    if x.size and not max(-float(x.min()), float(x.max())) <= limits.MAX_STATISTIC:
        row = np.argwhere(~(np.abs(x.astype(np.float64)) <= limits.MAX_STATISTIC))[0, 0]
        raise InputError(
            f"{where}: x[{row}] holds NaN, infinity or a huge value. Arrays are used as they "
            "are, so fill it in first; in a table, fedloom would."
        )
