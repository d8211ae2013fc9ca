"""The rule for noisy evidence, on a made-up model's scores, over many draws of rows and noise."""

import numpy as np

from fedloom.methods import weighting
from fedloom.methods.weighting import noisy
from fedloom.privacy import scores
from fedloom.privacy.budget import Budget, Purpose

SITES, ROWS, ROUNDS = "abcde", 1700, 20  # of 2,000 rows, those that train
_UNTRAINED = 4  # rounds, in which all scores are equal


def trust(seed: int, *, inverted: bool, strength: float, epsilon: float = 3) -> list[float]:
    """Sites have from 10% to 60% of one class. A `strength` of 1 is an AUC of 0.76."""
    rng, sums = np.random.default_rng(seed), {}
    for site, share in zip(SITES, rng.uniform(0.1, 0.6, len(SITES)), strict=True):
        labels = rng.random(ROWS) < share
        found = (strength * labels + rng.normal(size=ROWS))[:, None]
        labels ^= inverted and site == "a"
        sums[site] = [scores.pairs(values, labels, 2) for values in (0 * found, found)]
    noise = Budget(epsilon, 1e-5, ROUNDS, True).noise(Purpose.RATINGS)
    memory: dict[str, np.ndarray] = {}
    for round in range(ROUNDS):
        sent = {}
        for site, own in sums.items():
            pairs, doubts = scores.read_pairs(
                own[round >= _UNTRAINED] + rng.normal(0, noise, 2), noise
            )
            evidence = {"pairs": pairs, "doubts": doubts, "gradients": np.zeros((2, 1))}
            sent[site] = weighting.SiteRound(ROWS, np.zeros(1), 0, evidence)
        weighed = weighting.weigh(noisy.rate, sent, memory, sites=SITES, outputs=1)
        memory = weighed.memory
    return list(weighed.trust.values())
