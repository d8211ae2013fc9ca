"""A model's raw outputs as a table of predictions, and that table as a CSV file."""

import csv
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from fedloom import files
from fedloom.data import spelling
from fedloom.data.read import text
from fedloom.data.schema import Target
from fedloom.errors import InputError
from fedloom.methods.decisions import Cut
from fedloom.methods.tasks import Shaped

_MOST_COLUMNS = 16_000  # a spreadsheet holds little more
_FORMULA = r"^(\s*[=@]|\s*[+-]\s*\S|[\t\r])"


def frame(scores: NDArray[Any], target: Target, cut: Cut | None = None) -> pd.DataFrame:
    """`scores` has `target.outputs` logits per row, or the standardised value."""
    if target.shaped:  # its network has made predictions of them already
        return _of_shaped(scores, target.shaped)
    scores = np.asarray(scores, np.float64).reshape(len(scores), target.outputs)
    if target.task == "regression":
        return pd.DataFrame({"prediction": scores[:, 0] * target.deviation + target.mean})
    logits = np.vstack([np.zeros(len(scores)), scores.T]) if target.outputs == 1 else scores.T
    shares = np.exp(logits - logits.max(axis=0))
    shares /= shares.sum(axis=0)
    table = {f"p_{name}": share for name, share in zip(target.classes, shares, strict=True)}
    chosen = logits.argmax(axis=0)
    if cut:
        chosen = np.where(cut.flags(scores[:, 0]), cut.positive, 1 - cut.positive)
    return pd.DataFrame({"prediction": _classes(target).take(chosen), **table})


def _of_shaped(values: NDArray[Any], shaped: Shaped) -> pd.DataFrame:
    flat = _stacked(values).reshape(len(values), -1)
    if names := shaped.predicted_columns:
        columns = list(flat.T.astype(np.float64))
        answers = [(x > 0.5).astype(int) for x in columns if shaped.task == "multilabel"]
        return pd.DataFrame(dict(zip(names, answers + columns, strict=True)))
    if flat.shape[1] > _MOST_COLUMNS:
        raise InputError(
            f"A row has {flat.shape[1]:,} outputs, too many for CSV. Write a .npy file."
        )
    places = np.ndindex(values.shape[1:])
    return pd.DataFrame(flat, columns=["_".join(map(str, ("output", *at))) for at in places])


def _stacked(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype == object:
        raise InputError("The outputs differ in shape by row, and fit no file. Use load_model.")
    return values


def write_array(values: NDArray[Any] | pd.DataFrame, path: Path) -> None:
    if isinstance(values, pd.DataFrame):
        raise InputError(f"This model's predictions are a table. Write a .csv file, not {path}.")
    _replace(path, lambda stream: np.save(stream, _stacked(values)))


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Writes all or nothing. A text that a spreadsheet would run gains a leading apostrophe."""
    _replace(Path(path), lambda stream: _write(frame, stream))


def _replace(path: Path, write: Callable[[BinaryIO], None]) -> None:
    try:
        with files.replacing(path) as stream:
            write(stream)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def _classes(target: Target) -> pd.Index[Any]:
    """In a type other than text only if writing that type gives the same spelling."""
    if not target.textual:
        if set(target.classes) == {"False", "True"}:
            return pd.Index([name == "True" for name in target.classes])
        for kind in (int, float):
            try:
                values = [kind(name) for name in target.classes]
            except ValueError:
                continue
            if tuple(map(str, values)) == target.classes:
                return pd.Index(values)
    return pd.Index(target.classes)


def _write(frame: pd.DataFrame, stream: BinaryIO) -> None:
    header = io.StringIO()
    names = _guarded(pa.array(list(map(str, frame.columns)), pa.large_string())).to_pylist()
    csv.writer(header).writerow(names)
    stream.write(header.getvalue().removesuffix("\r\n").encode() + b"\n")
    columns = [_cells(frame.iloc[:, position]) for position in range(len(names))]
    # Arrow quotes every text or none. A semicolon splits a bare cell in some spreadsheets.
    needs_quotes = any(
        pc.match_substring_regex(cells, '[",;\t\r\n]').true_count
        for cells in filter(text.is_text, columns)
    )
    options = pyarrow.csv.WriteOptions(
        include_header=False, batch_size=16384, quoting_style="needed" if needs_quotes else "none"
    )
    pyarrow.csv.write_csv(pa.table(columns, names=names), stream, options)


def _cells(series: pd.Series[Any]) -> pa.Array:
    cells = text.of_series(series)
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
        if ((values == np.floor(values)) & (np.abs(values) < 1e15)).all():  # classes like 1.0
            return pc.binary_join_element_wise(text.as_text(cells).cast(pa.string()), ".0", "")
        return cells
    return cells if pa.types.is_integer(cells.type) else _guarded(text.as_text(cells))


def _guarded(texts: pa.Array) -> pa.Array:
    return text.mended(texts, _FORMULA, lambda t: t if spelling.is_number(t.strip()) else f"'{t}")
