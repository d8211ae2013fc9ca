"""95% intervals on the figures of a tally, for new rows like those that were scored.

A tally's weight stands for its number of rows. No row weighs more than 1, so trust and shared
IDs can only widen an interval.
"""

import math

import numpy as np

from fedloom.methods import metrics
from fedloom.methods.metrics import Array, Tally
from fedloom.methods.paired import student

Interval = tuple[float, float]
Intervals = dict[str, Interval]

_Z = 1.959964


def of(tally: Tally, deviation: float = 1.0) -> Intervals:
    if tally.weight < 2:
        return {}
    return _of_classes(tally) if tally.support else _of_values(tally, deviation)


def of_share(share: float, rows: float) -> Interval:
    """Wilson's."""
    share, pull = min(max(share, 0.0), 1.0), _Z**2 / rows
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4)
    low, high = ((share + pull / 2 + side * reach) / (1 + pull) for side in (-1, 1))
    return max(min(low, share), 0.0), min(max(high, share), 1.0)


def of_size(total: float, squares: float, rows: float) -> Interval:
    """Of the mean of positive values with a long tail, such as losses."""
    mean = total / rows
    return _scaled(mean, squares / rows / mean**2 - 1 if mean > 0 else 0.0, rows)


def _scaled(value: float, relative_variance: float, rows: float) -> Interval:
    """Rows that miss the tail understate both a value and its spread, so it reaches further up."""
    doubt = student(rows - 1) * math.sqrt(max(relative_variance, 0.0) / (rows - 1))
    return value / (1 + doubt), value / max(1 - doubt, math.exp(-2 * doubt))


def _of_classes(tally: Tally) -> Intervals:
    sums, rows = tally.sums, tally.weight
    support, correct = np.array(tally.support), np.array(tally.correct)
    found = {
        "accuracy": of_share(correct.sum() / rows, rows),
        "balanced_accuracy": of_recalls(correct, support),
    }
    if "_loss_squared" in sums:
        found["log_loss"] = of_size(sums["log_loss"], sums["_loss_squared"], rows)
        if math.isclose(sums["loss"], sums["log_loss"], rel_tol=1e-6):  # no loss of the user's own
            found["loss"] = found["log_loss"]
    if (auc := metrics.auc(tally)) is not None:
        found["auc"] = _of_auc(auc, *metrics.histograms(tally))
    return found


def of_recalls(correct: Array, support: Array) -> Interval:
    """Of their mean over the classes, from each one's own interval, as Newcombe does it."""
    shares, support = correct[support > 0] / support[support > 0], support[support > 0]
    ends = np.array([of_share(*each) for each in zip(shares, support, strict=True)])
    reaches: Array = ends - shares[:, None]
    lengths: Array = np.linalg.norm(reaches, axis=0)
    below, above = lengths / len(shares)
    return float(shares.mean() - below), float(shares.mean() + above)


def _of_auc(auc: float, positives: Array, negatives: Array) -> Interval:
    """DeLong's variance, on the log-odds. Hanley and McNeil's bounds it where mistakes are few."""
    defined = positives.any(axis=1) & negatives.any(axis=1)
    positives, negatives = positives[defined], negatives[defined]
    own, rest = _variances(positives, negatives), _variances(negatives, positives)
    # Classes share their negatives, whose terms are taken to move together.
    error = math.sqrt(own.sum() + np.sqrt(rest).sum() ** 2) / len(own)
    sizes = 1 / positives.sum(axis=1) + 1 / negatives.sum(axis=1)
    low, high = of_ranking(auc, len(own) ** 2 / sizes.sum())
    if not 0 < auc < 1 or not error:
        return low, high
    centre, reach = math.log(auc / (1 - auc)), _Z * error / (auc * (1 - auc))
    below, above = (1 / (1 + math.exp(min(side * reach - centre, 700))) for side in (1, -1))
    return min(below, low), above


def of_ranking(auc: float, size: float) -> Interval:
    """From the counts alone: `size` is positives times negatives, over their sum."""
    return of_share(auc, 3 * size)


def _variances(own: Array, other: Array) -> Array:
    """By class: that of the mean, over `own` rows, of the share of the others that lie below."""
    below = (other.cumsum(axis=1) - other / 2) / other.sum(axis=1, keepdims=True)
    rows = own.sum(axis=1)
    means, squares = ((own * below**power).sum(axis=1) / rows for power in (1, 2))
    found: Array = np.maximum(squares - means**2, 0) / np.maximum(rows - 1, 1)
    return found


def _of_values(tally: Tally, deviation: float) -> Intervals:
    sums, rows = tally.sums, tally.weight
    low, high = of_size(sums["_absolute"], sums["_squared"], rows)
    found = {"mae": (low * deviation, high * deviation)}
    if "_fourth" not in sums:
        return found
    low, high = of_size(sums["_squared"], sums["_fourth"], rows)
    found["rmse"] = math.sqrt(low) * deviation, math.sqrt(high) * deviation
    if math.isclose(sums["loss"], sums["_squared"] / 2, rel_tol=1e-6):
        found["loss"] = low / 2, high / 2
    mean = sums["_target"] / rows
    centred = {name: x / rows for name, x in rescaled(tally, 1.0, -mean).sums.items()}
    error, spread = centred["_squared"], centred["_target_squared"]
    if error > 0 and spread > 1e-12:
        both = (centred["_target_fourth"] + centred["_fourth"] - centred["_explained_squared"]) / 2
        variance = centred["_fourth"] / error**2 + centred["_target_fourth"] / spread**2
        low, high = _scaled(error / spread, variance - 2 * both / (error * spread), rows)
        found["r2"] = 1 - high, 1 - low
    return found


def rescaled(tally: Tally, factor: float, shift: float) -> Tally:
    """A regression's tally, had each label and prediction been times `factor`, plus `shift`."""
    sums = tally.sums
    names = ("_target", "_target_squared", "_target_cubed", "_target_fourth")
    powers = [tally.weight, *(sums[name] for name in names)]
    # Sums of the squared error times the label to the power of 0, 1 and 2.
    mixed = [
        sums["_squared"],
        powers[3] - sums["_explained_by_target"],
        (powers[4] + sums["_fourth"] - sums["_explained_squared"]) / 2,
    ]

    def moved(given: list[float], power: int) -> float:
        terms = (math.comb(power, k) * factor**k * shift ** (power - k) for k in range(power + 1))
        return sum(term * value for term, value in zip(terms, given, strict=False))

    new = {name: moved(powers, power) for power, name in enumerate(names, 1)}
    new |= {"_absolute": sums["_absolute"] * factor, "_fourth": sums["_fourth"] * factor**4}
    new |= {name: sums[name] * factor**2 for name in ("loss", "_squared")}
    new["_explained_by_target"] = new["_target_cubed"] - factor**2 * moved(mixed, 1)
    both = factor**2 * moved(mixed, 2)
    new["_explained_squared"] = new["_target_fourth"] + new["_fourth"] - 2 * both
    return tally.model_copy(update={"sums": sums | new})
