"""Claim 2: what leaving one site out of a round would do to another site's loss."""

import numpy as np


def ablation_influence(
    updates: np.ndarray, weights: np.ndarray, gradients: np.ndarray
) -> np.ndarray:
    """I[k, m], the first-order rise of m's loss had k been left out. Positive: k helps m.

    `updates` and `weights` are last round's, and `gradients` are taken at the model that they made.
    """
    rest = 1 - weights
    leverage = np.divide(weights, rest, out=np.zeros_like(rest), where=rest > 1e-9)
    without = leverage[:, None] * (weights @ updates - updates)
    influence: np.ndarray = without @ gradients.T
    return influence


def mean_on_others(influence: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Claim 3: each site's mean influence on all other sites that are present."""
    others = np.maximum(present.sum() - present, 1)
    mean: np.ndarray = (influence.sum(axis=1) - np.diag(influence)) / others
    return mean
