"""The default rule: rows times trust, where trust falls only on firm evidence."""

import numpy as np

from fedloom.methods.weighting import descent, labels
from fedloom.methods.weighting.evidence import Arrays
from fedloom.methods.weighting.rating import SUSPECT, Finding, Rating, Round

_PROFILE = ("groups", "counts", "shares", "means", "scatter")

NOTES = {
    Finding.TOO_LITTLE: "The data are too few, or the labels too hard to predict, to rate the "
    "sites' labels.",
    Finding.NO_MAJORITY: "The sites' labels disagree, but no majority shows who is right, so none "
    "loses weight for its labels.",
}


def rate(round: Round) -> Rating:
    """Claims 3 and 4: a site's weight rises with its influence on the others."""
    profiles = _latest_profiles(round)
    checked = labels.check(profiles, round.outputs)
    scales = descent.scales(round)
    following, record = descent.check(round, overlong=scales < 1)
    trust = np.minimum(checked.trust, following)
    findings = np.where(
        following < np.minimum(checked.trust, SUSPECT), Finding.BAD_UPDATES, checked.findings
    )
    notes = [note for finding, note in NOTES.items() if np.all(checked.findings == finding)]
    if len(round.sizes) < 3:
        notes = ["With fewer than three sites nobody can be outvoted, so weights follow rows."]
    shares = round.sizes * trust
    if not shares.any():
        shares = round.sizes
        notes.append("No site in this round is trusted, so weights follow rows.")
    return Rating(
        shares=shares,
        contributions=np.minimum(checked.score, checked.score * following),
        trust=trust,
        scales=scales,
        notes=tuple(notes),
        memory={
            **profiles,
            "record": record,
            "findings": findings,
            "score": checked.score,
            "swapped": checked.swapped,
            "doubted": round.memory.get("doubted", 0) + 1.0 * (round.present & (trust < SUSPECT)),
            "shortened": round.memory.get("shortened", 0) + 1.0 * (scales < 1),
        },
    )


def _latest_profiles(round: Round) -> Arrays:
    """An absent site's last profile stands in, so that absence does not shift the majority."""
    profiles = {name: round.evidence[name].copy() for name in _PROFILE}
    if round.memory:
        for name, values in profiles.items():
            values[~round.present] = round.memory[name][~round.present]
    return profiles
