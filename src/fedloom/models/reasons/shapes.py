"""The columns that matter to a model, with the shape of their effect."""

from collections.abc import Iterator

import numpy as np

from fedloom.data.rows import Floats, Indices
from fedloom.data.schema import Column, Features, Target
from fedloom.models.reasons import typical
from fedloom.models.reasons.effects import Effects
from fedloom.summary import ColumnEffect

MAX_EFFECTS = 20_000  # columns times outputs; past it, the summary lists no columns
_MOST_CATEGORIES = 12


def of_columns(
    effects: Effects, features: Features, target: Target, scale: float, shown: int
) -> list[ColumnEffect]:
    """The `shown` that matter most. Effects count in `scale`."""
    paired, drawn = typical.rows(features)
    found = effects(paired) * scale
    found -= found.mean(axis=0)
    sizes = np.abs(found).mean(axis=0)
    ranked = np.argsort(-sizes.mean(axis=1), kind="stable")[:shown]
    result = []
    for place in ranked[sizes.any(axis=1)[ranked]]:
        column, output = features.columns[place], int(sizes[place].argmax())
        result.append(
            ColumnEffect(
                name=column.name,
                importance=float(f"{sizes[place].mean():.4g}"),
                of_class=target.classes[output] if len(target.classes) > 2 else None,
                ordered=column.kind != "category",
                shape=()
                if column.hashed
                else tuple(_shape(column, drawn[place], found[:, place, output])),
            )
        )
    return result


def _shape(column: Column, codes: Indices, effects: Floats) -> Iterator[tuple[str, float]]:
    rows = np.bincount(codes)
    means, seen = np.bincount(codes, effects) / np.maximum(rows, 1), np.flatnonzero(rows)
    if column.kind == "category":
        names = [*column.categories, "missing or rare"]
        seen = seen[np.argsort(-rows[seen], kind="stable")[:_MOST_CATEGORIES]]
        seen = seen[np.argsort(means[seen], kind="stable")]
    else:
        names = [*(_written(x, column) for x in typical.values_of(column)[0]), "missing"]
        seen = seen[(seen < len(names) - 1) | column.flags_missing]
    digits = 3 - int(np.floor(np.log10(np.abs(effects).max())))
    return ((names[code], round(float(means[code]), digits) + 0.0) for code in seen)


def _written(value: float, column: Column) -> str:
    if column.kind == "date":
        return str(np.datetime64(int(value), "D"))
    if value % 1 == 0 and abs(value) < 1e4:
        return f"{value:.0f}"
    digits = 1 - int(np.floor(np.log10(column.deviation or 1)))
    return f"{round(value, digits) + 0.0:,.{max(digits, 0)}f}"
