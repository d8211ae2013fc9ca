"""Columns of text in Arrow. Work is done once per distinct value, not once per row."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedloom.data import spelling
from fedloom.data.rows import Indices, Mask

Coded = tuple[pa.Array, Indices]  # distinct texts, and each row's index into them

# Only text that matches this has a key other than its lower case.
_IRREGULAR = r"[^ -~]|^[ ']| $|  "
_IRREGULAR_VALUE = _IRREGULAR + r"|^[+-]?[0-9.,]+$"


def as_text(cells: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_boolean(cells.type):
        cells = pc.if_else(cells, "True", "False")
    elif pa.types.is_floating(cells.type):
        # Arrow writes a whole number of 11 digits with an exponent.
        wide = cells.cast(pa.float64())
        exact = pc.and_(pc.equal(pc.floor(wide), wide), pc.less(pc.abs(wide), 2.0**53))
        digits = pc.if_else(exact, wide, 0.0).cast(pa.int64()).cast(pa.string())
        cells = pc.if_else(pc.is_nan(wide), "", pc.if_else(exact, digits, cells.cast(pa.string())))
    cells = cells.cast(pa.large_string())
    return cells.fill_null("") if cells.null_count else cells


def is_text(cells: pa.Array) -> bool:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def coded(cells: pa.Array) -> Coded:
    if not (pa.types.is_dictionary(cells.type) and is_text(cells) and not cells.null_count):
        cells = as_text(cells).dictionary_encode()
    return as_text(cells.dictionary), narrow(cells.indices.to_numpy(), len(cells.dictionary))


def narrow(codes: Indices, distinct: int) -> Indices:
    return codes.astype(np.min_scalar_type(-distinct - 1), copy=False)


def merged(parts: Sequence[Coded]) -> Coded:
    """Several coded runs of rows as one."""
    union = pa.chunked_array([distinct for distinct, _ in parts]).dictionary_encode()
    distinct = union.chunk(0).dictionary
    lookups = (narrow(chunk.indices.to_numpy(), len(distinct)) for chunk in union.chunks)
    runs = [lookup.take(codes) for lookup, (_, codes) in zip(lookups, parts, strict=True)]
    return distinct, np.concatenate(runs)


def blanked(texts: pa.Array, chosen: Mask) -> pa.Array:
    return pc.if_else(chosen, "", texts) if chosen.any() else texts


def keys(texts: pa.Array, *, of_values: bool = False) -> pa.Array:
    """`spelling.key`, or `spelling.value_key`, of each."""
    if of_values:
        return mended(pc.ascii_lower(texts), _IRREGULAR_VALUE, spelling.value_key)
    return mended(pc.ascii_lower(texts), _IRREGULAR, spelling.key)


def mended(texts: pa.Array, pattern: str, mend: Callable[[str], str]) -> pa.Array:
    """Runs `mend`, which is slow, only on the texts that match."""
    chosen = pc.match_substring_regex(texts, pattern)
    if not chosen.true_count:
        return texts
    replacements = pa.array(map(mend, texts.filter(chosen).to_pylist()), texts.type)
    return pc.replace_with_mask(texts, chosen, replacements)


def matches(texts: pa.Array, pattern: str) -> Mask:
    return mask(pc.match_substring_regex(texts, f"^(?:{pattern})$"))


def among(texts: pa.Array, choices: Iterable[str]) -> Mask:
    return mask(pc.is_in(texts, pa.array(list(choices), texts.type)))


def mask(flags: pa.Array) -> Mask:
    result: Mask = flags.to_numpy(zero_copy_only=False)
    return result


def whole(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.ChunkedArray):
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    return cells


def of_series(series: Any) -> pa.Array:
    try:
        return whole(pa.array(series, from_pandas=True))
    except pa.ArrowException, OverflowError, TypeError:  # cells of several types
        return of_objects(series.astype(object).where(series.notna(), None).tolist())


def of_objects(values: Sequence[Any]) -> pa.Array:
    """Cells that each have a type of their own, as in a spreadsheet. None is an empty cell."""
    if all(v is None or (isinstance(v, float) and abs(v) < 1e15) for v in values):
        return pa.array(values, pa.float64())
    return pa.array(map(written, values), pa.large_string())


def written(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    if isinstance(value, float) and abs(value) >= 1e15:
        return np.format_float_scientific(value, trim="-")  # as an ID, it has lost digits
    return "" if value is None else str(value)


def digest(texts: pa.Array) -> bytes:
    """Of an array of large strings with no nulls."""
    _, offsets, data = texts.buffers()
    bounds = np.frombuffer(offsets, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    content = hashlib.sha256(np.diff(bounds).data)
    content.update(data[int(bounds[0]) : int(bounds[-1])] if data else b"")
    return content.digest()
