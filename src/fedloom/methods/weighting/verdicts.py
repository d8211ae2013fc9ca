"""What a training says about each site, and about each pair of sites."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from fedloom.methods.paired import Paired
from fedloom.methods.weighting.evidence import Arrays
from fedloom.methods.weighting.rating import Finding

DEFAULT_PAIR_THRESHOLD = 0.05  # random parts of one table stay under it

Standing = Literal["helps", "unsure", "suspect", "unrated"]


@dataclass(frozen=True)
class Assessment:
    """One site's part in the whole training."""

    contribution: float | None
    standing: Standing
    verdict: str
    swapped: tuple[tuple[str, str], ...] = ()


DISPUTED = "The sites' labels disagree, and no majority shows who is right"
_VERDICTS: dict[int, tuple[Standing, str]] = {
    Finding.HELPS: ("helps", "Its labels agree with the other sites'"),
    Finding.FAINT: ("unsure", "Its labels agree only faintly with the other sites'"),
    Finding.TOO_LITTLE: ("unsure", "There is too little data to tell whether it helps"),
    Finding.TOO_DIFFERENT: (
        "unsure",
        "Its rows differ too much from the others' to tell whether it helps",
    ),
    Finding.NO_MAJORITY: ("unsure", DISPUTED),
    Finding.NOISY: (
        "suspect",
        "Its rows are like the other sites', but many of its labels do not fit them",
    ),
    Finding.OPPOSED: (
        "suspect",
        "Its labels contradict the other sites', as if inverted or coded differently",
    ),
    Finding.SWAPPED: ("suspect", "Some of its classes look swapped"),
    Finding.BAD_UPDATES: ("suspect", "Its updates do not follow from its data"),
}


def assess(
    memory: Arrays, *, sites: Sequence[str], classes: Sequence[str]
) -> dict[str, Assessment]:
    """Judge every site from the last round's memory."""
    return {site: _assess(memory, index, classes) for index, site in enumerate(sites)}


def _assess(memory: Arrays, site: int, classes: Sequence[str]) -> Assessment:
    if not memory or not memory["rounds"][site]:
        return Assessment(0.0, "unrated", "It took part in no round.")
    contribution = float(memory["contribution"][site])
    if "findings" not in memory:
        return Assessment(contribution, "unrated", "This weighting gives no verdict on sites.")
    finding = int(memory["findings"][site])
    standing, verdict = _VERDICTS[finding]
    swapped = tuple((classes[a], classes[b]) for k, a, b in memory["swapped"].tolist() if k == site)
    if finding == Finding.OPPOSED and len(classes) == 2:
        swapped = ((classes[0], classes[1]),)
    if finding == Finding.SWAPPED:
        verdict += ": " + ", ".join(f"'{a}' with '{b}'" for a, b in swapped)
    return Assessment(
        contribution, standing, f"{verdict}{_history(memory, site, standing)}.", swapped
    )


def _history(memory: Arrays, site: int, standing: Standing) -> str:
    """What the last round alone does not show."""
    rounds, doubted, shortened = (
        int(memory[key][site]) for key in ("rounds", "doubted", "shortened")
    )
    if doubted and (doubted < rounds or standing != "suspect"):
        return f"; it lost weight in {doubted} of its {rounds} rounds"
    if shortened and standing != "suspect":
        return f"; its update was cut as far too long in {shortened} of {rounds} rounds"
    return ""


def of_columns(without: Paired | None, sites: int) -> Assessment:
    """Judges a vertical site by how much higher the loss is without it."""
    if without is None:
        verdict = "It scored no held-out rows, so there is too little data to tell."
        return Assessment(None, "unrated", verdict)
    if without.sign(sites) > 0:
        verdict = f"without them, the held-out loss would be {without.mean:.3g} higher."
        return Assessment(without.mean, "helps", f"Its columns help: {verdict}")
    verdict = "Its columns do not clearly lower the held-out loss beyond what the other sites' do."
    return Assessment(without.mean, "unsure", verdict)


def odd_labels(disagreements: Mapping[str, Paired | None], classes: int) -> dict[str, Paired]:
    """The sites whose labels are farthest from the other holders'. Of only two, that is both."""
    least = 0.01 if classes else 0.1  # of the IDs, or in standard deviations of the label
    found = {site: x for site, x in disagreements.items() if x and x.mean > least}
    farthest = max((x.mean for x in found.values()), default=0.0)
    return {site: x for site, x in found.items() if x.mean > 0.75 * farthest}


def is_grave(disagreement: Paired, classes: int) -> bool:
    return disagreement.sign(margin=0.25 if classes else 0.5) > 0


def odd_labels_in_words(odd: Mapping[str, Paired], classes: int, deviation: float) -> str:
    def amount(x: Paired) -> str:
        return f"on {x.mean:.0%} of" if classes else f"by {x.mean * deviation:.3g} on average over"

    return "The sites' labels disagree on the same IDs. " + " ".join(
        f"Site '{site}' differs from the others {amount(x)} the {x.weight:,.0f} IDs that it shares."
        for site, x in odd.items()
    )


def pairs(
    influence: np.ndarray, sites: Sequence[str], threshold: float
) -> list[tuple[str, str, str]]:
    """Claim 6: the pairs whose influence on each other passes the threshold, and their kind.

    Leaving out one of n sites moves the average 1 / (n - 1) of the way from that site's model, so
    the influence is multiplied back. The threshold is then a loss, for any model and any n.
    """
    scaled = influence * (len(sites) - 1)
    relations = {"homogeneous": scaled > threshold, "heterogeneous": scaled < -threshold}
    return [
        (sites[k], sites[m], relation)
        for k, m in combinations(range(len(sites)), 2)
        for relation, passed in relations.items()
        if passed[k, m] and passed[m, k]
    ]
