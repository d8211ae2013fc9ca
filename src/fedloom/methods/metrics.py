"""Metrics from sums and histograms, which add up over sites to the figures of the pooled rows."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from fedloom import limits
from fedloom.frozen import Frozen

Array = NDArray[Any]
Metrics = dict[str, float | None]  # None: undefined, as AUC is with one class
Sum = Annotated[float, Field(ge=-limits.MAX_STATISTIC, le=limits.MAX_STATISTIC)]
Counts = Annotated[
    tuple[Annotated[float, Field(ge=0, le=limits.MAX_ROWS)], ...],
    Field(max_length=limits.MAX_CLASSES),
]

# Before the name of a user's metric: what its sum is divided by, and, if it is no mean over any
# rows, how many parts have added a figure of their own.
COUNT, UNPOOLED = "_count.", "_parts."

_BINARY_BINS, _CLASS_BINS = 1024, 96
_MAX_CLASSES_WITH_AUC = 50
_FAR_OUT = 30  # the log-odds at which the histograms end


class Tally(Frozen):
    """Weighted sums over some rows. `sums` holds what becomes a mean, the loss among it."""

    rows: int = Field(gt=0, le=limits.MAX_ROWS)
    weight: float = Field(gt=0, le=limits.MAX_ROWS)
    sums: dict[Annotated[str, Field(pattern=r"^[\w.-]{1,100}$")], Sum] = Field(max_length=300)
    support: Counts = ()  # by class
    correct: Counts = ()
    positives: Counts = ()  # histograms of the log-odds, class after class
    negatives: Counts = ()
    log_losses: tuple[Sum, ...] = Field((), max_length=limits.MAX_CLASSES)  # by class
    totals: tuple[Sum, ...] = Field((), max_length=limits.MAX_CLASSES)  # of `methods.tasks`

    @property
    def loss(self) -> float:
        return self.sums["loss"] / self.weight

    def fits(self, classes: int) -> bool:
        """Whether it has the shape that `tally` gives it. Zero classes means regression."""
        cells = 0 if not classes else _histograms(classes) * _bins(classes)
        sizes = map(len, (self.support, self.correct, self.positives, self.negatives))
        needed = {"loss", "log_loss"} if classes else {"loss", *_REGRESSION_SUMS}
        shaped = tuple(sizes) == (classes, classes, cells, cells)
        shaped &= len(self.log_losses) in (0, classes)
        return shaped and needed <= self.sums.keys() and self.weight <= self.rows


_REGRESSION_SUMS = ("_absolute", "_squared", "_target", "_target_squared")


def log_probabilities(scores: Array) -> Array:
    """From n x 1 binary or n x classes logits to n x classes."""
    scores = np.asarray(scores, np.float64)
    if scores.shape[1] == 1:
        scores = np.hstack([np.zeros_like(scores), scores])
    shifted = scores - scores.max(axis=1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result


def predictions(scores: Array, classes: int) -> Array:
    """What the scores say, in the form of the targets."""
    if not classes:
        return np.asarray(scores, np.float64)
    probabilities: Array = np.exp(log_probabilities(scores))
    return probabilities[:, 1:] if classes == 2 else probabilities


def row_losses(scores: Array, labels: Array, classes: int) -> Array:
    """The log loss, or half the squared error."""
    if not classes:
        halves: Array = (scores[:, 0].astype(np.float64) - labels) ** 2 / 2
        return halves
    return -log_probabilities(scores)[np.arange(len(labels)), labels.astype(np.int64)]


def as_targets(labels: Array, classes: int) -> Array:
    """Class indices as one-hot rows; binary labels and values as one column."""
    if classes <= 2:
        return np.asarray(labels, np.float64).reshape(-1, 1)
    return (labels[:, None] == np.arange(classes)).astype(np.float64)


def tally(
    scores: Array,
    labels: Array,
    classes: int,
    weights: Array | None = None,
    own: Mapping[str, float] | None = None,
) -> Tally:
    """`own` adds the sums of the user's own metrics, and may replace the loss."""
    weights = np.ones(len(labels)) if weights is None else weights
    total = float(weights.sum())
    fields = _classified(scores, labels, classes, weights) if classes else {}
    sums = fields.pop("sums") if classes else _regressed(scores[:, 0], labels, weights)
    sums.update(own or {})
    return Tally(rows=len(labels), weight=total, sums=sums, **fields)


def pooled(parts: Iterable[tuple[Tally, float]]) -> Tally | None:
    """All parts together, each counted with its factor. It has what every part has."""
    counted = [(part, factor) for part, factor in parts if factor > 0]
    if not counted:
        return None
    sums = {
        name: sum(factor * part.sums[name] for part, factor in counted)
        for name in counted[0][0].sums
        if all(name in part.sums for part, _ in counted)
    }
    lists = {
        field: tuple(np.sum([f * np.array(getattr(p, field)) for p, f in counted], 0).tolist())
        for field in ("support", "correct", "positives", "negatives", "log_losses", "totals")
        if all(getattr(part, field) for part, _ in counted)
    }
    weight = sum(factor * part.weight for part, factor in counted)
    rows = sum(part.rows for part, _ in counted)
    return Tally.model_construct(None, rows=rows, weight=weight, sums=sums, **lists)


def metrics(parts: Iterable[tuple[Tally, float]], deviation: float = 1.0) -> Metrics:
    """The figures of all parts together, each counted with its factor."""
    if (whole := pooled(parts)) is None:
        return {}
    weight, support, correct = whole.weight, np.array(whole.support), np.array(whole.correct)
    means = {name: total / weight for name, total in whole.sums.items()}
    figures: Metrics = {}
    for name in (name for name in whole.sums if not name.startswith("_")):
        count = whole.sums.get(COUNT + name, weight)
        shown = name if whole.sums.get(UNPOOLED + name, 1) == 1 else f"{name}_site_mean"
        figures[shown] = whole.sums[name] / count if count else None
    if whole.totals:
        return figures
    if not len(support):
        return figures | _regression_metrics(means, deviation)
    seen = support > 0
    return figures | {
        "accuracy": float(correct.sum() / weight),
        "balanced_accuracy": float(np.mean(correct[seen] / support[seen])) if seen.any() else None,
        "auc": auc(whole),
    }


def bin_probabilities() -> Array:
    """Of the second of two classes, at each edge of the histograms' bins."""
    odds: Array = np.exp(np.sinh(np.linspace(-1, 1, _BINARY_BINS + 1) * np.arcsinh(_FAR_OUT)))
    shares: Array = odds / (1 + odds)
    return shares


def bins_of(log_odds: Array, bins: int) -> Array:
    """They are narrowest near even odds and still resolve rare classes, far out."""
    position = np.arcsinh(log_odds) / np.arcsinh(_FAR_OUT)
    found: Array = np.clip((position + 1) / 2 * bins, 0, bins - 1).astype(np.int64)
    return found


def _bins(classes: int) -> int:
    return _BINARY_BINS if classes == 2 else _CLASS_BINS


def _histograms(classes: int) -> int:
    return 1 if classes == 2 else classes if classes <= _MAX_CLASSES_WITH_AUC else 0


def _classified(scores: Array, labels: Array, classes: int, weights: Array) -> dict[str, Any]:
    truth, logs = labels.astype(np.int64), log_probabilities(scores)
    losses = -logs[np.arange(len(truth)), truth]
    loss = float((weights * losses).sum())
    count, bins = _histograms(classes), _bins(classes)
    rated = np.arange(classes - count, classes)
    kept = np.clip(logs[:, rated], -700, -1e-300)
    cell = bins_of(kept - np.log(-np.expm1(kept)), bins) + np.arange(count) * bins
    positive = truth[:, None] == rated

    def counts(index: Array, mass: Array, length: int) -> tuple[float, ...]:
        return tuple(np.bincount(index.ravel(), mass.ravel(), length).tolist())

    return {
        "sums": {"loss": loss, "log_loss": loss, "_loss_squared": _capped(weights @ losses**2)},
        "log_losses": counts(truth, weights * losses, classes),
        "support": counts(truth, weights, classes),
        "correct": counts(truth, weights * (logs.argmax(axis=1) == truth), classes),
        "positives": counts(cell, weights[:, None] * positive, count * bins),
        "negatives": counts(cell, weights[:, None] * ~positive, count * bins),
    }


def _regressed(scores: Array, labels: Array, weights: Array) -> dict[str, float]:
    error = scores.astype(np.float64) - labels
    terms = (np.abs(error), error**2, labels, labels**2)
    sums = {n: float((weights * t).sum()) for n, t in zip(_REGRESSION_SUMS, terms, strict=True)}
    explained = labels**2 - error**2  # its sums pair the model with any constant
    return {
        "loss": sums["_squared"] / 2,
        "_explained_squared": _capped(weights @ explained**2),
        "_explained_by_target": _capped(weights @ (explained * labels)),
        "_fourth": _capped(float(weights @ error**4)),  # these three for the intervals
        "_target_cubed": _capped(weights @ labels**3),
        "_target_fourth": _capped(weights @ labels**4),
        **sums,
    }


def _capped(total: float) -> float:
    return float(np.clip(total, -limits.MAX_STATISTIC, limits.MAX_STATISTIC))


def _regression_metrics(means: Mapping[str, float], deviation: float) -> Metrics:
    variance = means["_target_squared"] - means["_target"] ** 2
    return {
        "rmse": float(np.sqrt(max(means["_squared"], 0.0)) * deviation),
        "mae": means["_absolute"] * deviation,
        "r2": 1 - means["_squared"] / variance if variance > 1e-12 else None,
    }


def histograms(tally: Tally) -> Array:
    """Of the positives and of the negatives: classes x bins."""
    return np.reshape((tally.positives, tally.negatives), (2, -1, _bins(len(tally.support))))


def auc(tally: Tally) -> float | None:
    """The mean over classes of one against the rest. Rows in the same bin count as ties."""
    positives, negatives = histograms(tally)
    pairs = positives.sum(axis=1) * negatives.sum(axis=1)
    wins = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    defined = pairs > 0
    return float(np.mean(wins[defined] / pairs[defined])) if defined.any() else None
