"""A training's result in plain sentences."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from fedloom.names import listed, party_title
from fedloom.summary import MAIN_METRICS, SiteSummary, Summary
from fedloom.tracking.report import quality
from fedloom.tracking.report.numbers import count, number

STANDINGS = {
    "suspect": "needs a look",
    "absent": "absent",
    "unsure": "unclear",
    "helps": "helps",
    "unrated": "unrated",
}
_MAX_NAMED, _MAX_EXPLAINED = 6, 3


def opening(summary: Summary, reader: str | None = None) -> list[str]:
    """What is predicted and how well, which sites helped, and which need a look."""
    paragraphs = [
        *caveats(summary),
        quality.subject(summary),
        f"{quality.performance(summary, shown_metrics(summary))} {quality.decision(summary)}",
        f"{course(summary)} {alias(summary)}",
        f"{_own(summary, reader) if reader else _helpers(summary)} {payoff(summary)}",
        own_copies(summary),
        *(() if reader else concerns(summary)),
        privacy(summary),
    ]
    return [paragraph.strip() for paragraph in paragraphs if paragraph.strip()]


def privacy(summary: Summary) -> str:
    spent, start = summary.privacy, summary.start_from
    if spent.epsilon is None:
        return ""
    beyond = "apart from who holds which ID, " * (spent.unit == "person")
    return (
        f"Differential privacy, with epsilon {spent.epsilon:g} and delta {spent.delta:g}: {beyond}"
        f"adding or removing one {spent.unit} makes no result of this training more than "
        f"{math.exp(spent.epsilon):.3g} times as likely, even as seen by {spent.against}. "
        "Row counts and held-out figures carry noise too."
        + f" What {start} had learnt before is not counted."
        * bool(start)
    )


def caveats(summary: Summary) -> list[str]:
    """What must be read before any figure."""
    found = []
    if summary.giveaways:
        one = len(summary.giveaways) == 1
        found.append(
            f"The column{'s' * (not one)} {listed(summary.giveaways)} give{'s' * one} the label "
            "away. If that is known only after the outcome, the figures mean nothing: list it "
            "under ignore."
        )
    if summary.against_constant.won is False:
        lost = summary.against_constant.lost_on_test
        where = " on the test set" if lost else ", as far as the scored rows can show"
        found.append(f"The model is no better than always answering {summary.constant}{where}.")
    if (rare := summary.rare_class) and summary.threshold is None:
        rows = quality.rows_name(summary, quality.main_rows(summary))
        found.append(
            f"Of the {count(rare.rows, 'row')} of the rare class '{rare.label}' in "
            f"{rows}, the model finds {rare.found:,}, at the cost of "
            f"{count(rare.false_alarms, 'false alarm')}."
        )
        if rare.to_find_half and rare.found < rare.rows / 2:
            least, false_alarms = rare.to_find_half
            found[-1] += (
                f" Flagging every probability over {number(least)} would find half, at the cost "
                f"of {false_alarms:,}."
            )
    return found


def course(summary: Summary) -> str:
    start, best, since = summary.start_from, summary.best_round, summary.rounds - summary.best_round
    if best == 0:
        return f"It is still {start}: {count(summary.rounds, 'round')} did not improve on it."
    text = (
        "The last round is published." if summary.privacy.epsilon else f"Round {best} is the best."
    )
    if summary.stopped_early and since:
        text += f" Training stopped early, after {count(since, 'round')} that did not beat it."
    elif summary.stopped_early:  # its scores came after the decision to stop
        text += " Training stopped early, but was still improving: raise patience."
    if start and summary.beats_start is not None:
        outcome = "beats" if summary.beats_start else "does not clearly beat"
        text += f" The model {outcome} {start}, where it began."
    return text


def alias(summary: Summary) -> str:
    return summary.mlflow.alias_note or "" if summary.mlflow else ""


def payoff(summary: Summary) -> str:
    outcomes: dict[str, list[str]] = {"better": [], "worse": [], "not clearly different": []}
    for name, site in summary.sites.items():
        if site.alone:
            outcomes[site.together or "not clearly different"].append(name)
    told = [
        f"{outcome} at {names[0] if len(names) == 1 else count(len(names), 'site')}"
        for outcome, names in outcomes.items()
        if names
    ]
    return f"Compared with training alone, the model is {_listed(told)}." if told else ""


def own_copies(summary: Summary) -> str:
    if not any(site.personal for site in summary.sites.values()):
        return ""
    if kept := [name for name, site in summary.sites.items() if site.personalised]:
        return f"A tuned copy is clearly better at {_listed(kept)}, and is kept there."
    tried = [name for name, site in summary.sites.items() if site.personal]
    return f"At {_listed(tried)}, a tuned copy is not clearly better than the shared model."


def shown_metrics(summary: Summary) -> tuple[str, ...]:
    """The first is the one that sites are compared by."""
    return MAIN_METRICS[summary.task][:2]


def by_concern(summary: Summary) -> list[str]:
    """The sites that need a look come first."""
    order = list(STANDINGS)
    return sorted(
        summary.sites, key=lambda name: order.index(standing(summary, summary.sites[name]))
    )


def standing(summary: Summary, site: SiteSummary) -> str:
    """A site that missed the last round is not said to help, whatever it did before."""
    is_away = summary.rounds in site.rounds_absent and site.standing != "suspect"
    return "absent" if is_away else site.standing


def reasons(summary: Summary, site: SiteSummary) -> str:
    if standing(summary, site) != "absent":
        return site.verdict
    took_part = site.verdict and len(site.rounds_absent) < summary.rounds
    missed = f"It missed {len(site.rounds_absent)} of {summary.rounds} rounds, the last included."
    return f"{missed} While it took part: {site.verdict}" if took_part else missed


def pairs(summary: Summary) -> list[str]:
    """Not those with a suspect site: an influence that is measured on wrong labels says little."""
    suspects, sentences = set(_standing(summary, "suspect")), []
    for relation, plain in (("homogeneous", "Alike"), ("heterogeneous", "At odds")):
        found = [
            " and ".join(pair.sites)
            for pair in summary.pairs
            if pair.relation == relation and not suspects & set(pair.sites)
        ]
        if found[4:]:
            found[3:] = [f"and {len(found) - 3} more pairs"]
        if found:
            sentences.append(f"{plain} ({relation}): {'; '.join(found)}.")
    return sentences


def absences(site: SiteSummary) -> list[tuple[str, str]]:
    """The rounds that it missed, as in "2-4, 7", for each reason."""
    rounds = defaultdict(list)
    for round in site.rounds_absent:
        rounds[site.absences.get(round, "")].append(round)
    return [(_ranges(missed), reason) for reason, missed in rounds.items()]


def _ranges(rounds: Iterable[int]) -> str:
    stretches = itertools.groupby(enumerate(sorted(rounds)), lambda pair: pair[1] - pair[0])
    runs = [[round for _, round in stretch] for _, stretch in stretches]
    return ", ".join(f"{r[0]}\N{EN DASH}{r[-1]}" if len(r) > 1 else str(r[0]) for r in runs)


def _standing(summary: Summary, wanted: str) -> list[str]:
    """Those who contribute most come first."""
    names = [name for name, site in summary.sites.items() if standing(summary, site) == wanted]
    return sorted(names, key=lambda name: -(summary.sites[name].contribution or 0))


def _helpers(summary: Summary) -> str:
    helped, unclear = _standing(summary, "helps"), _standing(summary, "unsure")
    total, sentences = len(summary.sites), []
    if len(_standing(summary, "unrated")) == total:
        return f"{count(total, 'site')} took part, and none was rated."
    if len(helped) == total > 1:
        sentences.append("Both sites helped." if total == 2 else f"All {total} sites helped.")
    elif len(helped) > _MAX_NAMED:
        sentences.append(f"{len(helped)} of {total} sites helped, led by {_listed(helped[:3])}.")
    elif helped:
        sentences.append(f"{len(helped)} of {count(total, 'site')} helped: {_listed(helped)}.")
    if unclear:
        sentences.append(f"There is no clear sign of help from {_listed(unclear)}.")
    return " ".join(sentences)


def _own(summary: Summary, reader: str) -> str:
    site = summary.sites[reader]
    look = " It needs a look." * (site.standing == "suspect")
    return (
        f"{party_title(reader)} has {site.weight:.1%} of the weight.{look} {reasons(summary, site)}"
    )


def concerns(summary: Summary) -> list[str]:
    suspects = _standing(summary, "suspect")[::-1]
    if len(suspects) > _MAX_EXPLAINED:
        found = [f"{len(suspects)} sites need a look: {_listed(suspects)}. The table says why."]
    else:
        found = [
            f"{party_title(name)} needs a look. {summary.sites[name].verdict}" for name in suspects
        ]
    if absent := [name for name, site in summary.sites.items() if site.rounds_absent]:
        text = f"Missing from at least one round: {_listed(absent)}."
        if summary.missed_best_round:
            text += f" The model's own round lacked {_listed(summary.missed_best_round)}."
        found.append(text)
    return found


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MAX_NAMED:
        names = [*names[: _MAX_NAMED - 1], f"{len(names) - _MAX_NAMED + 1} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
