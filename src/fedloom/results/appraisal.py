"""How sure, at what threshold, why and for whom: those fields of the summary."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fedloom import limits
from fedloom.data.groups.agreeing import band_name
from fedloom.data.schema import Target
from fedloom.exchange.messages import Publication
from fedloom.methods import intervals, metrics, slices
from fedloom.methods.decisions import Cut, Ladder
from fedloom.methods.metrics import Metrics
from fedloom.modes import deciding
from fedloom.parties.party import Party
from fedloom.results import columns, findings
from fedloom.results.findings import ScoredRows
from fedloom.summary import Appraisal


def of_model(
    party: Party,
    publication: Publication,
    held_out: ScoredRows,
    start: metrics.Tally | None,
    figures: Mapping[str, Metrics],
) -> tuple[dict[str, Any], list[str]]:
    """Fields of the summary, and notes. `figures` are its metrics, as the tallies give them."""
    federation, target = party.federation, party.index.target
    cut = deciding.cut(federation, target, held_out.tally)
    fields: dict[str, Any] = {
        "label": target.name,
        "classes": target.classes,
        "positive": target.classes[cut.positive] if len(target.classes) == 2 else None,
        "threshold": cut.probability if federation.threshold.is_set else None,
        "columns": columns.of_model(party, publication, cut),
        "metrics": {key: dict(values) for key, values in figures.items()},
    }
    if target.shaped or not federation.reports_in_full:
        return fields, []
    found = {"validation": held_out}
    if federation.test is not None:
        found["test"] = findings.of_test(party, publication.best_round, cut)
    if federation.folds and not federation.fold and held_out.tally:
        crossed = metrics.metrics([(held_out.tally, 1.0)], target.deviation)
        fields["metrics"]["validation"], fields["folds"] = crossed, federation.folds
    fields |= {"intervals": {}, "appraisals": {}}
    for key, scored in found.items():
        if scored.tally is None:
            continue
        doubts = intervals.of(scored.tally, target.deviation)
        if fields["positive"] is not None:
            values, more = _at(cut, scored, scored.tally)
            fields["metrics"][key] = _with(values, fields["metrics"][key], cut)
            doubts |= more
        names = fields["metrics"][key].keys() - scored.tally.sums.keys() | {"loss", "log_loss"}
        fields["intervals"][key] = {name: x for name, x in doubts.items() if name in names}
        fields["appraisals"][key] = _appraisal(scored, scored.tally, cut)
    if fields["positive"] is not None and start and start.fits(2):
        values = Ladder(start, cut.positive).at(cut.probability).figures()[0]
        fields["metrics"]["start"] = _with(values, figures["start"], cut)
    return fields, list(_notes(party, fields))


def _with(decided: Metrics, figures: Metrics, cut: Cut) -> Metrics:
    """Accuracy follows the threshold. A figure from `training.metrics` keeps its name."""
    moved = ("accuracy", "balanced_accuracy") if cut.probability != 0.5 else ()
    return figures | {n: x for n, x in decided.items() if n in moved or n not in figures}


def _at(cut: Cut, found: ScoredRows, tally: metrics.Tally) -> tuple[Metrics, intervals.Intervals]:
    """A threshold within a bin of the histograms needs the slices' exact counts."""
    if set(found.cuts) == {cut} and math.isclose(found.whole[0], tally.weight, rel_tol=1e-6):
        return slices.confusion(np.array(found.whole)).figures()
    return Ladder(tally, cut.positive).at(cut.probability).figures()


def _appraisal(found: ScoredRows, tally: metrics.Tally, cut: Cut) -> Appraisal:
    target, curves = found.target, None
    classes = len(target.classes)
    if classes == 2 and (ladder := Ladder(tally, cut.positive)).has_both_classes:
        curves = ladder.curves()
    groups = {
        column: tuple(
            slices.shown(name, np.array(sums), classes, target.deviation)
            for name, sums in named.items()
            if sums[0] > limits.MIN_ROWS - 1e-3
        )
        for column, named in found.groups.items()
    }
    thresholds = [used.probability for used in found.cuts]
    return Appraisal(
        rows=round(tally.weight),
        constant=_constant(tally, target),
        curves=curves,
        groups={column: shown for column, shown in groups.items() if shown},
        groups_threshold=float(np.mean(thresholds)) if thresholds and classes == 2 else None,
        errors=tuple(_errors(found)),
    )


def _constant(tally: metrics.Tally, target: Target) -> Metrics:
    if tally.support:
        return {"accuracy": max(tally.support) / tally.weight}
    mean, square = (tally.sums[name] / tally.weight for name in ("_target", "_target_squared"))
    return {"rmse": math.sqrt(max(square - mean**2, 0)) * target.deviation}


def _errors(found: ScoredRows) -> Iterator[slices.Slice]:
    target = found.target
    digits = 1 - math.floor(math.log10(target.deviation))

    def written(edge: float | None, otherwise: float) -> float:
        return otherwise if edge is None else round(edge * target.deviation + target.mean, digits)

    bands = list(slices.wide_bands(np.array(found.bands))) if found.bands else []
    for low, high, sums in bands if len(bands) > 1 else ():
        name = band_name(written(low, -math.inf), written(high, math.inf))
        yield slices.shown(name, sums, 0, target.deviation)


def _notes(party: Party, fields: Mapping[str, Any]) -> Iterator[str]:
    federation = party.federation
    if federation.threshold.aim:
        aim, least = federation.threshold.aim
        reached = fields["metrics"]["validation"].get(aim)
        if reached is None or "validation" not in fields["appraisals"]:
            yield f"The held-out rows cannot show a {aim}, so the threshold stays at 0.5."
        elif reached < least - 1e-6:
            yield f"No threshold reaches a {aim} of {least:g}. The one chosen gives {reached:.3g}."
    shown = {column for appraisal in fields["appraisals"].values() for column in appraisal.groups}
    for column in federation.report_by:
        if column not in shown:
            yield (
                f"There are no figures by '{column}': they need two groups with "
                f"{limits.MIN_ROWS} held-out rows each, from enough trusted sites."
            )
