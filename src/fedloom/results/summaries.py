"""The summary of a training, and the part of it that each site may read."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fedloom import modes
from fedloom.data.schema import comparison
from fedloom.errors import FedloomError
from fedloom.exchange.address import Address
from fedloom.exchange.history import History
from fedloom.exchange.messages import (
    Evaluation,
    Publication,
    Record,
    Registration,
    Scored,
    SetupFindings,
)
from fedloom.methods import selection
from fedloom.methods.metrics import Metrics, Tally
from fedloom.methods.paired import Contest, Paired
from fedloom.methods.weighting import verdicts
from fedloom.modes import comparing, summing
from fedloom.parties import attendance, roles, rounds
from fedloom.parties.party import Party, remembered
from fedloom.protocol import Step
from fedloom.results import appraisal, contests, findings
from fedloom.summary import MAIN_METRICS, Overlap, Pair, PrivacySummary, SiteSummary, Summary

_NOTHING_LEARNT = "The model is no better than a constant, so no site can be said to help."


def compose(
    party: Party,
    publication: Publication,
    evaluations: Mapping[str, Evaluation],
    unevaluated: Mapping[str, str],
) -> tuple[Summary, findings.ScoredRows]:
    history = History.read(party.box)
    if history is None or not history.entries:
        raise FedloomError("There is no finished round to publish.")
    records = [entry.record for entry in history.entries]
    federation, last, best = party.federation, records[-1], publication.best_round
    mode = modes.assembly(federation)

    def scores_of(round: int) -> Mapping[str, Scored]:
        if round == last.round:
            return evaluations
        return {site: x.message for site, x in rounds.counted_uploads(party, round + 1).items()}

    scores, start = scores_of(best), scores_of(mode.start_round(party))
    pooled = summing.of(federation).held_out
    held_out = pooled(party, best, scores, last.trust)
    at_start = pooled(party, mode.start_round(party), start, last.trust)
    figures = {
        "validation": rounds.figures(party, held_out),
        "start": rounds.figures(party, at_start),
    }
    if federation.test is not None:
        figures["test"] = rounds.figures(party, comparing.test_tally(party, best))
    model_type = "trees" if party.index.family == "trees" else federation.model.type
    survey = party.index_letter.attached("survey", SetupFindings)
    ratings = mode.ratings(party, last.round, scores)
    notes = [*survey.notes, *_own_notes(party, records), *last.notes]
    evidence = contests.of_model(party, best, held_out, evaluations, last.trust)
    held_out, at_start = (x if isinstance(x, Tally) else None for x in (held_out, at_start))
    if party.index.start_hash:
        beats_start = evidence["against"][party.index.start_hash].won
    else:
        candidates = rounds.candidate(best, scores), rounds.candidate(0, start)
        beats_start = selection.beats(*candidates, last.trust)
    if evidence.get("against_constant", Contest()).won is False:
        for rating in ratings.values():
            if rating.get("standing") == "helps":
                rating.update(standing="unsure", verdict=_NOTHING_LEARNT)
    notes += _odd_labels(party, last.round, ratings)
    _other_units(party, notes, ratings)
    found = findings.of_held_out(party, best, held_out, evaluations)
    if federation.folds and not federation.fold:
        found = findings.of_folds(party)
    appraised, more = appraisal.of_model(party, publication, found, at_start, figures)
    notes += more
    if unevaluated:
        notes.append(f"In scoring the last model: {attendance.describe(unevaluated)}")
    return Summary(
        name=federation.name,
        mode=federation.mode,
        task=_task(party, figures),
        model_type=model_type if federation.has_global_model else "",
        training_id=party.box.training,
        rounds=last.round,
        best_round=best,
        stopped_early=party.turn().early and last.round < roles.last_round(party.index),
        **appraised,
        beats_start=beats_start,
        missed_best_round=tuple(records[best - 1].absent) if best else (),
        start_from=party.index.start_from,
        start_hash=party.index.start_hash,
        **evidence,
        sites={
            site: _site(
                party,
                site,
                records,
                best,
                found.gains.get(site),
                scores.get(site),
                evaluations.get(site),
                ratings[site],
            )
            for site in party.sites
        },
        pairs=_pairs(party, history.mean_influence()),
        overlap=survey.overlap,
        giveaways=survey.giveaways,
        notes=tuple(notes),
        model_hash=mode.model_hash(party, publication),
        privacy=PrivacySummary(
            matching=federation.privacy.matching if federation.uses_ids else None,
            label_epsilon=federation.privacy.label_epsilon if party.index.partners else None,
            without_labels=party.index.partners,
            secure_aggregation=federation.sums_securely,
            **_spent(party),
        ),
        record_hash=history.entries[-1].hash,
    ), found


def for_sites(summary: Summary) -> tuple[Summary, dict[str, Summary]]:
    """What all sites may read, and each one's own entry and pairs, which go over that."""
    open_to_all = {"rows", "held_out_rows", "weight", "trust", "rounds_absent"}
    sites = {n: SiteSummary(**x.model_dump(include=open_to_all)) for n, x in summary.sites.items()}
    hidden = {"pairs": (), "overlap": None, "notes": (), "giveaways": ()}
    # A site could take its own rows off a group, and be left with under the floor of others'.
    whole = {key: x.model_copy(update={"groups": {}}) for key, x in summary.appraisals.items()}
    shared = {"appraisals": whole, "columns": summary.columns}
    nothing: dict[str, Any] = {"appraisals": {}, "columns": ()}
    is_vertical = summary.mode == "vertical"
    common = summary.model_copy(
        update={"sites": sites, **hidden, **(nothing if is_vertical else shared)}
    )

    def own(name: str) -> Summary:
        update = nothing | {
            "sites": {name: summary.sites[name]},
            "pairs": tuple(pair for pair in summary.pairs if name in pair.sites),
        }
        if is_vertical and name not in summary.privacy.without_labels:  # both tell of the labels
            columns = tuple(column for column in summary.columns if column.site == name)
            update |= {"appraisals": whole, "columns": columns}
        return common.model_copy(update=update)

    return common, {name: own(name) for name in summary.sites}


def _task(party: Party, figures: Mapping[str, Metrics]) -> str:
    """A guess that the user's loss did not bear out has left no figures."""
    if (shaped := party.index.target.shaped) is None:
        return party.federation.task
    is_shown = any(MAIN_METRICS[shaped.task][0] in found for found in figures.values())
    return shaped.task if is_shown or not shaped.guessed else "custom"


def _site(
    party: Party,
    site: str,
    records: list[Record],
    best: int,
    gain: Paired | None,
    scored: Scored | None,
    evaluation: Evaluation | None,
    rating: dict[str, Any],
) -> SiteSummary:
    holding = party.index.holdings[site]
    registered = party.box.read(Address(site, Step.REGISTER), Registration).message
    shares = [record.shares[site] for record in records if site in record.shares]
    absences = {record.round: record.absent[site] for record in records if site in record.absent}
    last = records[-1].shares.get(site)
    sign = gain.sign(len(party.sites)) if gain else 0
    personal = evaluation.personal.get(best) if evaluation else None
    return SiteSummary(
        rows=holding.rows,
        held_out_rows=holding.held_out_rows,
        weight=last.weight if last else 0.0,
        trust=shares[-1].trust if shares else 1.0,
        rounds_absent=tuple(absences),
        absences=absences,
        metrics=rounds.figures(party, scored.held_out or scored.noised if scored else None),
        alone=rounds.figures(party, evaluation.alone if evaluation else None),
        together="better" if sign > 0 else "worse" if sign else None,
        gain=gain.mean if gain else None,
        gain_interval=gain.interval() if gain else None,
        personal=personal.figures if personal else {},
        personalised=bool(personal and personal.kept),
        shared_ids=_shared_ids(party, site),
        notes=registered.all_notes(warm=bool(party.index.start_from)),
        **rating,
    )


def _shared_ids(party: Party, site: str) -> dict[str, int]:
    overlap = _overlap(party)
    counts = overlap.shared[party.sites.index(site)] if overlap and overlap.shared else ()
    return {other: n for other, n in zip(party.sites, counts, strict=False) if other != site}


@remembered
def _overlap(party: Party) -> Overlap | None:
    return party.index_letter.attached("survey", SetupFindings).overlap


def _spent(party: Party) -> dict[str, Any]:
    if not party.federation.is_private:
        return {}
    from fedloom.modes.private import summing as private  # which other trainings need not load

    return private.promise(party)


def _own_notes(party: Party, records: list[Record]) -> Iterator[str]:
    """What each site found of its columns, and said in its first round."""
    for site in party.sites:
        if first := next((record.round for record in records if site in record.shares), 0):
            yield from rounds.counted_upload(party, site, first).message.notes


def _odd_labels(party: Party, last: int, ratings: dict[str, dict[str, Any]]) -> list[str]:
    """A note on labels that differ between an ID's holders. Grave cases are rated as suspect."""
    found = {
        site: letter.message.disagreement
        for round in range(1, min(last, 2) * party.federation.uses_ids + 1)
        for site, letter in rounds.counted_uploads(party, round).items()
        if letter.message.disagreement
    }
    odd, deviation = verdicts.odd_labels(found, party.classes), party.index.target.deviation
    for site, apart in odd.items():
        if verdicts.is_grave(apart, party.classes) and ratings[site].get("standing") != "suspect":
            verdict = verdicts.odd_labels_in_words({site: apart}, party.classes, deviation)
            ratings[site].update(standing="suspect", verdict=verdict)
    return [verdicts.odd_labels_in_words(odd, party.classes, deviation)] if odd else []


def _other_units(party: Party, notes: list[str], ratings: dict[str, dict[str, Any]]) -> None:
    """A site that looks mislabelled may only count in other units, which is then the cause."""
    target = party.index.target
    for site, found in comparison.on_another_scale(notes).items():
        rating, label = ratings.get(site, {}), found.get(target.name or "y")
        if rating.get("standing") == "suspect":
            cause = (
                label
                or f"{next(iter(found.values()))} Then check its labels, which do not fit either."
            )
            rating["verdict"] = cause
        elif label:
            rating["verdict"] = f"{label} {rating.get('verdict', '')}".strip()


def _pairs(party: Party, influence: list[list[float]]) -> tuple[Pair, ...]:
    if not influence:
        return ()
    threshold = party.federation.pair_threshold
    found = verdicts.pairs(
        np.array(influence),
        party.sites,
        verdicts.DEFAULT_PAIR_THRESHOLD if threshold is None else threshold,
    )
    return tuple(
        Pair(sites=(first, second), relation=relation) for first, second, relation in found
    )
