"""The saved part of a label holder or a partner, and its rows as that part takes them."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.data.rows import Rows
from fedloom.data.schema import Features, Target
from fedloom.methods import ridge
from fedloom.models import card
from fedloom.models.joint import lead
from fedloom.models.trees.tables import dense

Array = NDArray[Any]


def load_part(folder: Path, name: str, part: card.Part, target: Target, device: str) -> Any:
    return of_vector(part.role or "", card.read_vector(folder, name, part))


def of_vector(role: str, vector: NDArray[np.uint8]) -> Any:
    """A partner's part is the weights of its scores."""
    return lead.part_of(vector) if role == "lead" else lead.unpacked(vector)["weights"]


def scores(weights: Array, rows: Rows, features: Features) -> Array:
    """Of a partner. They travel in single precision."""
    return ridge.scores(inputs(rows, features), weights).astype(np.float32)


def inputs(rows: Rows, features: Features) -> Array:
    width = math.prod(features.shape or (0,))
    if not width:
        return np.zeros((len(rows), 0), np.float32)
    found = rows.inputs(features, np.float32)
    found = found if isinstance(found, np.ndarray) else dense(found, np.arange(len(rows)))
    return found.reshape(len(rows), width).astype(np.float32, copy=False)


def values(encoded: Array, features: Features) -> Array:
    """For trees, by column: a number, or a category's place counted from 1."""
    if not features.columns:
        return encoded.T
    starts = np.cumsum([0, *(column.width for column in features.columns)])
    columns = [
        encoded[:, at : at + n] @ np.arange(1, n + 1) if n else encoded[:, at]
        for at, n in zip(starts.tolist(), categories(features), strict=False)
    ]
    return np.array(columns, np.float32)


def categories(features: Features) -> list[int]:
    return [len(column.categories) for column in features.columns]
