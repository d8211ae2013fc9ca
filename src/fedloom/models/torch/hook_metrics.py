"""Turns what `training.metrics` returns into sums that add up over sites."""

import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedloom.errors import InputError
from fedloom.methods.metrics import COUNT, UNPOOLED
from fedloom.models.torch.pairing import Measure, Predictions, Values, paired
from fedloom.names import slug

_MAX_CLASSES = 20  # that are tried as the rows behind a metric


def sums(hook: Measure, made_up: Predictions, real: Predictions, weights: NDArray[Any]) -> Values:
    """Each metric's sum and count, for a tally."""
    measure = paired(hook, made_up, "metrics", _ratios)
    over = _denominators(measure, made_up)
    # A hook sees no row weights, so rows of one weight are measured together.
    if not over or None in over.values():
        weights = np.full(len(weights), weights.mean())
    totals: Values = {}
    for weight in np.unique(weights).tolist():
        rows = real.subset(torch.from_numpy(weights == weight))
        for name, (total, *given) in _named(measure(rows.outputs, rows.targets)):
            count = given[0] if given else _counts(rows).get(over.get(name) or "rows", 0)
            total *= 1 if given else count
            if not given and not over.get(name):
                totals[UNPOOLED + name] = 1
            defined = math.isfinite(total + count)  # a sensitivity is not, where nobody is ill
            for key, part in ((name, total), (COUNT + name, count)):
                totals[key] = totals.get(key, 0) + (weight * part if defined else 0)
    return totals


def as_given(returned: Any, rows: int) -> Values:
    """For targets that cannot be made up, so that only a pair is known to add up."""
    totals: Values = {}
    for name, (total, *given) in _named(returned):
        total, count = (total, given[0]) if given else (total * rows, rows)
        defined = math.isfinite(total + count)
        totals |= {name: total if defined else 0, COUNT + name: count if defined else 0}
        totals |= {} if given else {UNPOOLED + name: 1}
    return totals


def _denominators(measure: Measure, rows: Predictions) -> dict[str, str | None]:
    """The kind of rows over which each plain number is a mean, if there is one.

    Sensitivity is a mean over one class, and precision over the rows that were given one class.
    Parts of such a mean, weighted by those rows, give the whole.
    """

    def measured(chosen: Tensor) -> tuple[Values, dict[str, int]]:
        part = rows.subset(chosen)
        return _ratios(measure(part.outputs, part.targets)), _counts(part)

    # The parts must differ in their classes and in their errors, or any weights would do.
    thirds = torch.arange(len(rows.targets), device=rows.targets.device) % 3 == 0
    traits = (rows.targets > 0, rows.predicted > 0, (rows.targets - rows.predicted).abs() < 1)
    try:
        with warnings.catch_warnings(action="ignore"):
            whole = dict(_named(measure(rows.outputs, rows.targets)))
            splits = [(measured(trait ^ thirds), measured(~trait ^ thirds)) for trait in traits]
    except Exception:  # the real rows will show whether it works at all
        return {}
    counts = _counts(rows)

    def adds_up(name: str, kind: str) -> bool:
        totals = [
            sum(values.get(name, math.nan) * n[kind] for values, n in parts if kind in n)
            for parts in splits
        ]
        return np.allclose(totals, whole[name][0] * counts[kind], rtol=1e-4)

    return {
        name: "pair" if given else next((kind for kind in counts if adds_up(name, kind)), None)
        for name, (_, *given) in whole.items()
    }


def _counts(rows: Predictions) -> dict[str, int]:
    counts = {"rows": len(rows.targets)}
    if not rows.targets.is_floating_point():
        for kind, classes in (("labelled", rows.targets), ("predicted", rows.predicted)):
            sizes = classes.bincount()[:_MAX_CLASSES].tolist()
            counts |= {f"{kind} {number}": size for number, size in enumerate(sizes) if size}
    return counts


def _ratios(returned: Any) -> Values:
    return {
        name: total / (given[0] or math.nan) if given else total
        for name, (total, *given) in _named(returned)
    }


def _named(returned: Any) -> Iterator[tuple[str, list[float]]]:
    form = "training.metrics must return a dict of numbers, or of pairs (sum, count)."
    if not isinstance(returned, Mapping):
        raise InputError(form)
    for name, value in returned.items():
        parts = value if isinstance(value, tuple | list) and len(value) == 2 else [value]
        try:
            numbers = [float(part) for part in parts]
        except TypeError, ValueError, RuntimeError:
            raise InputError(f"{form} '{name}' is neither.") from None
        yield slug(name), numbers
