"""The figures of the report."""

import math
from collections.abc import Callable

import numpy as np

from fedloom.exchange.history import History
from fedloom.methods.metrics import Array
from fedloom.methods.weighting.verdicts import DEFAULT_PAIR_THRESHOLD
from fedloom.summary import Summary
from fedloom.tracking.report import numbers, quality, words
from fedloom.tracking.report.drawing import MAX_SIDE, Figure, by_round, heatmap, plane

_MAX_LINES = 8  # more sites than colours are shown as a heatmap


def learning(history: History, summary: Summary) -> list[Figure]:
    records = [entry.record for entry in history.entries]
    scores = {
        "held out": [*(record.validation for record in records), history.last_validation],
        "test set": [history.test(round) for round in range(len(records) + 1)],
    }
    # An untrained model would flatten the rest.
    first = 0 if history.index.start_from and history.index.model else 1
    figures = []
    for metric in dict.fromkeys(("loss", words.shown_metrics(summary)[0])):
        lines = {name: [s.get(metric) for s in rounds[first:]] for name, rounds in scores.items()}
        if lines := {name: x for name, x in lines.items() if set(x) - {None}}:
            figures.append(by_round(numbers.title(metric), lines, first, summary.best_round))
    return figures


def shares(history: History, summary: Summary) -> list[Figure]:
    """Weight and, if it ever fell, trust. All sites are on one scale."""
    rounds, sites = [entry.record.shares for entry in history.entries], words.by_concern(summary)
    doubted = any(share.trust < 1 for shares in rounds for share in shares.values())
    figures = []
    for kind in ("weight", "trust") if doubted else ("weight",):
        lines = {s: [getattr(x[s], kind) if s in x else None for x in rounds] for s in sites}
        if len(sites) <= _MAX_LINES:
            figures.append(by_round(kind.capitalize(), lines, 1))
            continue
        starts = np.arange(0, len(rounds), math.ceil(len(rounds) / MAX_SIDE))
        table = np.array(list(lines.values()), float)
        sums, counts = (np.add.reduceat(x, starts, 1) for x in (np.nan_to_num(table), table >= 0))
        means = sums / np.where(counts > 0, counts, np.nan)
        written = "{:.1%}" if kind == "weight" else "{:.2f}"
        title = f"{kind.capitalize()} by round"
        figures.append(heatmap(title, sites, starts + 1, means, written.format, "absent"))
    return figures


def influence(history: History, summary: Summary) -> Figure | None:
    """Leaving out a site with no weight changes nothing, so its row would say nothing."""
    if len(matrix := history.mean_influence()) < 2:
        return None
    table = np.array(matrix)
    unused = [
        summary.sites[site].standing == "suspect" or not summary.sites[site].weight
        for site in history.sites
    ]
    table[unused], table[:, unused] = np.nan, np.nan
    # Sound sites pull slightly apart near the optimum, which should not look like harm.
    slight = DEFAULT_PAIR_THRESHOLD / (len(table) - 1)
    return _between_sites("Influence", summary, table, "{:+.2g}".format, "left out", slight)


def overlap(summary: Summary) -> Figure | None:
    if summary.overlap is None or len(summary.overlap.shared) < 2:
        return None
    table = np.array(summary.overlap.shared, float)
    return _between_sites("IDs in common", summary, table, "{:,.0f}".format, "not known")


def decisions(summary: Summary) -> list[Figure]:
    key = quality.main_rows(summary)
    if (appraisal := summary.appraisals.get(key)) is None or appraisal.curves is None:
        return []
    points, scores = appraisal.curves.points, summary.metrics[key]
    found, cleared, right = (
        scores.get(n) or 0 for n in ("sensitivity", "specificity", "precision")
    )
    usual, even = points[-1].precision, [(0, 0), (1, 1)]
    roc = [(0, 0), *((1 - p.specificity, p.sensitivity) for p in points)]
    recall = [(p.sensitivity, p.precision) for p in points]
    calibration = [(p.predicted, p.observed) for p in appraisal.curves.calibration]
    # With a rare class, all would lie in a corner.
    reach = min(1.0, math.ceil(max(map(max, calibration)) * 5 + 1e-9) / 5)
    return [
        plane(
            "ROC", "1 \N{MINUS SIGN} specificity", "sensitivity", roc, even, [(1 - cleared, found)]
        ),
        plane(
            "Precision and recall",
            "sensitivity (recall)",
            "precision",
            recall,
            [(0, usual), (1, usual)],
            [(found, right)],
        ),
        plane(
            "Calibration",
            "predicted probability",
            "observed share",
            calibration,
            [(0, 0), (reach, reach)],
            calibration,
            reach,
        ),
    ]


def _between_sites(
    title: str,
    summary: Summary,
    table: Array,
    written: Callable[[float], str],
    blank: str,
    slight: float = 0.0,
) -> Figure:
    """Columns go by the rows' numbers, since names can be long and alike."""
    sites, places = words.by_concern(summary), {s: n for n, s in enumerate(sorted(summary.sites))}
    order = [places[site] for site in sites]
    names = [f"{site} ({number})" for number, site in enumerate(sites, 1)]
    table = table[order][:, order[:MAX_SIDE]]
    return heatmap(title, names, np.arange(table.shape[1]) + 1, table, written, blank, slight)
