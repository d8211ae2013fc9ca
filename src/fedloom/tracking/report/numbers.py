"""Figures as people read them."""

import math

from fedloom.methods.intervals import Interval

_TITLES = {"auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²", "f1": "F1"}
_SHARES = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "precision")
_RATES = ("observed", "predicted")
NONE = "\N{EN DASH}"


def title(metric: str) -> str:
    return _TITLES.get(metric) or metric.replace("_", " ").capitalize()


def figure(metric: str, value: float | None) -> str:
    if value is None:
        return NONE
    if metric in _SHARES + _RATES:
        return f"{value:.1%}"
    return f"{value:.3f}" if metric in ("auc", "r2") else number(value)


def span(metric: str, interval: Interval | None) -> str:
    return " to ".join(figure(metric, end) for end in interval or ())


def with_span(metric: str, value: float | None, interval: Interval | None) -> str:
    return figure(metric, value) + (f" ({span(metric, interval)})" if interval else "")


def number(value: float) -> str:
    """Three significant digits, and no exponent for a size that people write out."""
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value + 0.0:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
