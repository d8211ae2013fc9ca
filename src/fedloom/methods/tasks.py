"""The tasks whose target is more than one label a row, and their figures from sums that add up.

Scores and truth come as rows of values. Only a segmentation's scores have an axis between: the
classes, or one logit. A truth of NaN is not known, and counts nowhere.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fedloom import limits
from fedloom.frozen import Frozen
from fedloom.methods import metrics, survival
from fedloom.methods.metrics import Array, Metrics
from fedloom.names import slug

ShapedTask = Literal["multilabel", "segmentation", "survival", "multioutput", "custom"]
Shape = Annotated[tuple[Annotated[int, Field(ge=0, le=limits.MAX_ROWS)], ...], Field(max_length=16)]

MOST_APART = 256  # values or classes that are each scaled and counted by themselves
VOID = 255  # in a mask, as images are saved: the object if the rest is 0, and else no class
_MOST_NAMED, _MOST_WITH_AUC, _BINS = 20, 50, 96


class Shaped(Frozen):
    """What all parties know of such a target."""

    task: ShapedTask
    shape: Shape | None = None  # of one row's; None if that varies, is nested, or there is none
    names: tuple[str, ...] = ()  # of a table's label columns
    guessed: bool = False  # from the values: only the user's loss says what the outputs mean
    classes: int = 0  # of a segmentation
    white: bool = False  # its masks are 0 and VOID
    means: tuple[float, ...] = ()  # of each value, for up to MOST_APART
    deviations: tuple[float, ...] = ()
    standardised: bool = False  # by those, for the model

    @property
    def size(self) -> int:
        return math.prod(self.shape or ())

    @property
    def meaning(self) -> object:
        """In which two models must agree, to be scored on the same rows."""
        return self.task, self.shape, self.names, self.classes

    @property
    def outputs(self) -> int | None:
        """As the factory is told. None where only the inputs can say."""
        if self.task in ("segmentation", "survival"):
            return self.classes if self.classes > 2 else 1
        return None if self.shape is None else self.size

    @property
    def predicted_columns(self) -> tuple[str, ...]:
        """Empty where predictions are an array."""
        if self.task == "survival":
            return ("prediction",)
        shares = tuple(f"p_{name}" for name in self.names if self.task == "multilabel")
        return () if self.guessed else self.names + shares

    @property
    def scaling(self) -> tuple[Array, Array]:
        """The factor and the shift that give the model's values their units back."""
        pair = (self.deviations, self.means) if self.standardised else ((1.0,), (0.0,))
        return np.array(pair[0]), np.array(pair[1])

    @property
    def length(self) -> int:
        """Of its totals."""
        return TASKS[self.task].length(self)

    def totals(self, scores: Array, truth: Array) -> Array:
        found = TASKS[self.task].totals(self, scores, truth)
        return np.concatenate(found, axis=None).astype(np.float64)

    def figures(self, totals: Array) -> Metrics:
        """There are none for outputs that only the user's loss can read."""
        return TASKS[self.task].figures(self, totals) if totals.any() else {}


def _apart(count: int) -> int:
    return count if count <= MOST_APART else 1


def _ratio(above: float, below: float) -> float | None:
    return float(above / below) if below > 1e-9 else None


def _with_mean(name: str, parts: list[float | None], titles: tuple[object, ...]) -> Metrics:
    known = [part for part in parts if part is not None]
    each = zip(titles, parts, strict=False) if 1 < len(titles) <= _MOST_NAMED else ()
    return {name: _ratio(sum(known), len(known))} | {
        f"{name}_{slug(str(title).lower())}": part for title, part in each
    }


def _labels_length(shaped: Shaped) -> int:
    return 4 + 2 * _BINS * shaped.size * (shaped.size <= _MOST_WITH_AUC)


def _labels_totals(shaped: Shaped, scores: Array, truth: Array) -> list[Array]:
    yes, no, said = truth == 1, truth == 0, scores > 0
    found = [np.array([np.sum(x) for x in (yes & said, no & said, yes & ~said, no & ~said)])]
    if shaped.size <= _MOST_WITH_AUC:
        cells = metrics.bins_of(scores, _BINS) + _BINS * np.arange(shaped.size)
        found += [np.bincount(cells[x], minlength=_BINS * shaped.size) for x in (yes, no)]
    return found


def _labels_figures(shaped: Shaped, totals: Array) -> Metrics:
    hits, false_alarms, missed, rest = totals[:4]
    found = {
        "f1": _ratio(2 * hits, 2 * hits + false_alarms + missed),
        "accuracy": _ratio(hits + rest, totals[:4].sum()),
    }
    yes, no = totals[4:].reshape(2, -1, _BINS)
    wins = (yes * (no.cumsum(axis=1) - no / 2)).sum(axis=1)
    each = list(map(_ratio, wins, yes.sum(axis=1) * no.sum(axis=1), strict=True))
    return found | (_with_mean("auc", each, shaped.names) if each else {})


def _masks_totals(shaped: Shaped, scores: Array, truth: Array) -> list[Array]:
    known = ~np.isnan(truth)
    said = (scores.argmax(axis=1) if scores.shape[1] > 1 else scores[:, 0] > 0)[known]
    true, count = truth[known].astype(np.intp), shaped.classes
    return [np.bincount(x, minlength=count)[:count] for x in (true[true == said], true, said)]


def _masks_figures(shaped: Shaped, totals: Array) -> Metrics:
    both, true, said = totals.reshape(3, -1)
    each = list(map(_ratio, 2 * both[1:], true[1:] + said[1:], strict=True))  # 0 is background
    dice = _with_mean("dice", each, tuple(range(1, shaped.classes)))
    return dice | {"accuracy": _ratio(both.sum(), true.sum())}


def _values_totals(shaped: Shaped, scores: Array, truth: Array) -> list[Array]:
    known, width = ~np.isnan(truth), _apart(shaped.size)
    errors, values = (np.where(known, x, 0).astype(np.float64) for x in (scores - truth, truth))
    terms = (known, np.abs(errors), errors**2, values, values**2)
    return [term.reshape(-1, width).sum(axis=0) for term in terms]


def _values_figures(shaped: Shaped, totals: Array) -> Metrics:
    count, absolute, squared, first, second = totals.reshape(5, -1)
    spreads = second - first**2 / np.maximum(count, 1e-9)
    each = [
        float(1 - error / spread) if spread > 1e-12 * whole else None
        for error, spread, whole in zip(squared, spreads, second, strict=True)
    ]
    mae = _ratio((absolute * shaped.scaling[0]).sum(), count.sum())
    return _with_mean("r2", each, shaped.names) | {"mae": mae}


@dataclass(frozen=True)
class Counting:
    length: Callable[[Shaped], int]
    totals: Callable[[Shaped, Array, Array], list[Array]]
    figures: Callable[[Shaped, Array], Metrics]


TASKS: dict[ShapedTask, Counting] = {
    "multilabel": Counting(_labels_length, _labels_totals, _labels_figures),
    "segmentation": Counting(lambda shaped: 3 * shaped.classes, _masks_totals, _masks_figures),
    "multioutput": Counting(
        lambda shaped: 5 * _apart(shaped.size), _values_totals, _values_figures
    ),
    "survival": Counting(
        lambda _: 2,
        lambda _, risks, truth: [np.array(survival.concordant_pairs(risks[:, 0], *truth.T))],
        lambda _, totals: {"concordance": _ratio(*totals)},
    ),
    "custom": Counting(lambda _: 1, lambda *_: [np.zeros(1)], lambda *_: {}),
}
