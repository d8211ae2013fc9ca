"""Made-up rows in which each column is spread as in training, and independent of the others."""

import math
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fedloom import limits
from fedloom.data import spelling
from fedloom.data.columns import Cells, Numbers, Words
from fedloom.data.rows import Floats, Indices
from fedloom.data.schema import MAX_POINTS, Column, Features
from fedloom.models.trees import bins

ROWS = 512
Paired = list[tuple[Column, Cells]]


def surveyed(features: Features, surveys: Mapping[str, bins.Survey]) -> Features:
    """With `points` for each number that has a survey, and had none."""

    def with_points(column: Column) -> Column:
        survey = surveys.get(spelling.key(column.name))
        if survey is None or column.kind == "category" or column.points or not column.deviation:
            return column
        values, rows = bins.typical(survey, column.mean, column.deviation)
        if not len(values):
            return column
        # Half by rows and half by their root, so that a common value leaves points for the tail.
        way = rows / rows.sum() + np.sqrt(rows) / np.sqrt(rows).sum()
        parts = ((way.cumsum() - way / 2) / 2 * MAX_POINTS).astype(np.intp)
        sizes = np.bincount(parts, rows)
        kept = np.flatnonzero(sizes >= limits.MIN_ROWS)
        middles = values[np.searchsorted(rows.cumsum(), (sizes.cumsum() - sizes / 2)[kept])]
        shares = sum(column.shares or [1]) * sizes[kept] / max(sizes[kept].sum(), 1)
        points = [float(f"{value:.6g}") for value in middles]
        update = {"points": tuple(points), "shares": tuple(shares.round(3).tolist())}
        return column.model_copy(update=update) if points else column

    return features.model_copy(update={"columns": tuple(map(with_points, features.columns))})


def values_of(column: Column) -> tuple[Floats, Floats]:
    """A number's typical values, and their shares. With no survey, its moments must tell."""
    if column.points:
        return np.array(column.points), np.array(column.shares)
    known, mean, deviation = sum(column.shares or [1]), column.mean, column.deviation
    above = mean % 1
    if math.isclose(deviation**2, above * (1 - above), rel_tol=0.02):  # as only a flag's can be
        return math.floor(mean) + np.arange(2.0), known * np.array([1 - above, above])
    reach = 1.22 * deviation  # at which three equal shares have that deviation
    below = min(reach, mean) if mean > 0.3 * deviation else reach  # amounts are never negative
    shares = np.array([2 * reach, reach + below, 2 * below]) / (3 * (reach + below) or 1)
    return mean + np.array([-below, 0, reach]), known * (shares if deviation else np.eye(3)[1])


def rows(features: Features) -> tuple[Paired, list[Indices]]:
    """Also which of its categories or values each row has. The one after the last is missing."""
    random, paired = np.random.default_rng(0), Paired()
    drawn: list[Indices] = []
    for column in features.columns:
        if column.kind == "category":
            count = len(column.categories)
            shares = np.array(column.shares or [1 / max(count, 1)] * count)
        else:
            values, shares = values_of(column)
        codes = random.permutation(np.searchsorted(shares.cumsum(), (np.arange(ROWS) + 0.5) / ROWS))
        drawn.append(codes)
        if column.kind == "category":
            cells: Cells = Words(pa.array([*column.categories, ""], pa.large_string()), codes)
        else:
            cells = Numbers(column.kind, np.append(values, np.nan), codes)
        paired.append((column.model_copy(update={"hashed": False}), cells))  # or are so already
    return paired, drawn
