"""Each row's main reasons, as further columns of its prediction."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from fedloom.data.rows import Floats, Indices, Rows
from fedloom.data.tables import TableRows
from fedloom.errors import InputError
from fedloom.models import card
from fedloom.models.reasons import effects

_REASONS = 3
_CELLS, _MOST_ROWS = 2**21, 512  # of the effects that are held at once


class Explainer:
    def __init__(self, folder: Path, model: card.ModelCard) -> None:
        self._card = model
        # Now, since the folder of a model from the registry does not stay.
        self._vectors = {
            name: card.read_vector(folder, name, part)
            for name, part in model.parts.items()
            if effects.are_known(part.type, part.features, model.target)
        }

    def __call__(self, scores: Floats, parts: Mapping[str, tuple[Indices, Rows]]) -> pd.DataFrame:
        """`parts` has the rows that each part of the model scored, and their places in `scores`."""
        model, outputs = self._card, scores.argmax(axis=1)
        shape = len(scores), len(parts), _REASONS
        sizes: np.ndarray = np.zeros(shape)
        names, weights = np.full(shape, "", object), np.zeros(len(scores))
        for slot, (name, (places, rows)) in enumerate(parts.items()):
            part, prefix = model.parts[name], "" if name == card.GLOBAL else f"{name}."
            columns = np.array([prefix + column.name for column in part.features.columns], object)
            for block, found in self._effects(name, rows):
                found = found[np.arange(len(block)), :, outputs[places[block]]] * part.weight
                order = _largest(found)
                at = places[block], slot, slice(order.shape[1])
                names[at], sizes[at] = columns[order], np.take_along_axis(found, order, axis=1)
            weights[places] += part.weight
        sizes = sizes.reshape(len(scores), -1) / np.where(weights > 0, weights, 1)[:, None]
        sizes *= -1 if model.threshold and not model.threshold.positive else model.target.deviation
        names, table = np.where(sizes == 0, "", names.reshape(sizes.shape)), {}
        for rank, order in enumerate(_largest(sizes).T, 1):
            table[f"reason_{rank}"] = names[np.arange(len(order)), order]
            table[f"effect_{rank}"] = sizes[np.arange(len(order)), order] + 0.0
        return pd.DataFrame(table)

    def _effects(self, name: str, rows: Rows) -> Iterator[tuple[Indices, Floats]]:
        part, outputs = self._card.parts[name], self._card.target.outputs
        if name not in self._vectors or not isinstance(rows, TableRows):
            raise InputError(
                "Only a built-in model (trees, additive, linear or mlp) of a table with named "
                "columns and one label can be explained."
            )
        of_rows = effects.of(part.type, part.hidden, part.features, self._vectors[name], outputs)
        paired = rows.paired(part.features)
        step = int(np.clip(_CELLS // (len(paired) * outputs), 1, _MOST_ROWS))
        for start in range(0, len(rows), step):
            block = np.arange(start, min(start + step, len(rows)))
            yield block, of_rows([(column, cells.take(block)) for column, cells in paired])


def _largest(sizes: Floats) -> Indices:
    return np.argsort(-np.abs(sizes), axis=1, kind="stable")[:, :_REASONS]
