"""From a table's cells to surveys and bins. Trees take each number as it is, however far out."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.data import spelling
from fedloom.data.columns import Cells, Numbers
from fedloom.data.rows import Inputs, Mask, Rows
from fedloom.data.schema import Column, Features, encoding
from fedloom.data.schema.compact import CompactInputs
from fedloom.data.tables import TableRows
from fedloom.errors import InputError
from fedloom.models.trees import bins
from fedloom.models.trees.bins import Ints
from fedloom.models.trees.forest import Binned


def surveys(rows: Rows, training: Mask) -> Iterator[tuple[str, bins.Survey]]:
    for name, cells in _table(rows).columns.items():
        if isinstance(cells, Numbers) and not cells.is_identifier(name):
            yield spelling.key(name), bins.survey(cells.at(training))


def binned(rows: Rows, features: Features, agreed: bins.Bins) -> Binned:
    return of_cells(_table(rows).paired(features), agreed)


def of_cells(pairs: Sequence[tuple[Column, Cells]], agreed: bins.Bins) -> Binned:
    """An unseen or rare category counts as missing."""
    result = np.empty((len(pairs), len(pairs[0][1])), np.uint8)
    for out, (column, cells), edges in zip(result, pairs, agreed.edges_by_column(), strict=True):
        if isinstance(cells, Numbers):
            found = bins.of_numbers(cells.values.astype(np.float64, copy=False), edges)
            out[:] = found if cells.codes is None else found.take(cells.codes)
        else:
            slots = encoding.slots(column, cells)
            out[:] = np.where(slots < len(column.categories), slots + 1, 0)
    return result


def dense(inputs: Inputs, rows: Ints) -> NDArray[Any]:
    return inputs.expanded(rows) if isinstance(inputs, CompactInputs) else np.asarray(inputs)[rows]


def _table(rows: Rows) -> TableRows:
    if not isinstance(rows, TableRows):
        raise InputError("The data is arrays or a loader, but the model was trained on a table.")
    return rows
