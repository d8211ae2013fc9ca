"""The additive model: the linear one, on inputs that let each number's effect bend at knots."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from fedloom.data import spelling
from fedloom.data.rows import Floats, Mask, Rows
from fedloom.data.schema import Column, Features
from fedloom.models.trees import bins

_MOST_KNOTS = 12
_NUMBER_SCALE = 0.4  # at which a standardised number varies about as much as a category


def knot_count(rows: float, columns: int) -> int:
    return round(min(max(math.sqrt(max(rows, 0) / columns) / 2, 2), _MOST_KNOTS))


def with_columns(features: Features, columns: Iterable[Column]) -> Features:
    columns = tuple(columns)
    width = sum(column.width for column in columns)
    return features.model_copy(update={"columns": columns, "shape": (width,)})


def with_knots(
    features: Features, surveys: Mapping[str, bins.Survey], rows: int, most: int = _MOST_KNOTS
) -> Features:
    """`surveys` are of `rows` rows, by the column's key. Arrays have no columns, and stay so."""

    def bent(column: Column) -> Column:
        survey = surveys.get(spelling.key(column.name))
        if survey is None or column.kind == "category" or not column.deviation:
            return column
        # Bins are spread by the root of their rows, so a common value leaves some for the tail.
        edges = bins.edges(survey, column.mean, column.deviation)
        edges = edges[np.abs(edges - column.mean) < (column.reach or math.inf) * column.deviation]
        if len(edges) < 2:  # a straight line fits two values
            return column
        count = min(knot_count(rows, len(features.columns)), len(edges), most)
        places = np.linspace(0, len(edges) - 1, count).round().astype(np.intp)
        return column.model_copy(update={"knots": tuple(edges[places].tolist())})

    return with_columns(features, map(bent, features.columns)) if features.columns else features


def with_local_knots(
    features: Features, rows: Rows, training: Mask, most: int = _MOST_KNOTS
) -> Features:
    """For columns that one site has to itself."""
    if not features.columns:
        return features
    from fedloom.models.trees import tables  # which a site with arrays need not load

    return with_knots(features, dict(tables.surveys(rows, training)), int(training.sum()), most)

    return with_knots(features, dict(tables.surveys(rows, training)), int(training.sum()))


def unit_scales(features: Features) -> Floats:
    """For each input and then a bias, factors that bring a usual row to a length of about 1."""
    scales, square = [], 1.0
    for column in features.columns:
        is_number = column.kind != "category"
        scales += [_NUMBER_SCALE] * is_number + [1.0] * (column.width - is_number)
        square += _NUMBER_SCALE**2 + 0.7 * bool(column.knots) if is_number else 1
    return np.array([scale / math.sqrt(square) for scale in (*scales, 1.0)])
