"""Contribution weighting under differential privacy, on evidence whose noise is known.

Each site tells how often the model puts two of its rows in the order of their labels: from -1
(never) over 0 (chance) to 1. A site's mix of classes does not move that. Rounds add up, so the
noise shrinks.
"""

from statistics import NormalDist

import numpy as np

from fedloom.methods.weighting.rating import Finding, Rating, Round

_FALSE_ALARMS = 0.005  # of a training
_UNRELATED = 0.25  # of the usual site's agreement


def rate(round: Round) -> Rating:
    kept, present = round.memory, round.present
    sites = len(present)
    pairs, doubts = round.evidence["pairs"].astype(np.float64), round.evidence["doubts"]
    if 2 * np.sum(pairs[:, 0] < -doubts[:, 0]) > present.sum():
        pairs[:, 0] *= -1  # the model has learnt from a large site that most others contradict
    heard = kept.get("heard", 0) + 1.0 * present
    sums, variances = kept.get("sums", 0) + pairs, kept.get("variances", 0) + doubts**2

    agreeing, compared = sums.T
    # The rows are the same in every round, so their own chance does not shrink.
    errors = np.sqrt(variances[:, 0] + heard * np.maximum(compared, 0) / 3) + 1e-9
    level = NormalDist().inv_cdf(1 - _FALSE_ALARMS / sites)
    helps, opposed = agreeing > 2 * errors, agreeing < -level * errors
    scores = np.clip(agreeing / np.maximum(compared, errors), -1, 1)
    usual = float(np.median(scores[helps])) if helps.any() else 1.0
    fewest_pairs = compared - level * np.sqrt(variances[:, 1])
    unrelated = agreeing + level * errors < _UNRELATED * usual * fewest_pairs
    suspect = opposed | unrelated
    helps &= ~suspect
    outvoted = helps.sum() > max(suspect.sum(), 1)
    findings = np.select(
        [suspect & ~outvoted, opposed, unrelated, helps],
        [Finding.NO_MAJORITY, Finding.OPPOSED, Finding.NOISY, Finding.HELPS],
        Finding.TOO_LITTLE,
    )
    trust = 1.0 - (suspect & outvoted)
    shares = round.sizes * trust
    return Rating(
        shares=shares if shares.any() else round.sizes,
        contributions=np.clip(scores / usual, -1, 1.5),
        trust=trust,
        memory={
            "heard": heard,
            "sums": sums,
            "variances": variances,
            "findings": findings,
            "swapped": np.zeros((0, 3), np.int64),
            "doubted": kept.get("doubted", 0) + 1.0 * (present & (trust < 1)),
            "shortened": np.zeros(sites),
        },
    )
