"""What a site makes of the routed gradient `G`, in vertical and in hybrid mode."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_MOMENTUM = 0.5
_LEAST_WEIGHT = 0.001


def with_momentum(offsets: Array, previous: Array) -> Array:
    return offsets + _MOMENTUM * (offsets - previous)


def left_out(joint: Array, own: Array, share: Array, fallback: Array) -> Array:
    """The joint score had this site not taken part; `fallback` where it is the only holder."""
    others = (1 - share)[:, None]
    alone = others < 1e-9
    return np.where(alone, fallback, (joint - share[:, None] * own) / np.where(alone, 1, others))


def prior_scores(targets: Array, classes: int) -> Array:
    """The best scores that look at no feature."""
    mean: Array = targets.mean(axis=0)
    if not classes:
        return mean
    rate = np.clip(mean, 1e-9, 1 - 1e-9)
    scores: Array = np.log(rate / (1 - rate) if classes == 2 else rate)
    return scores


def hard_labels(targets: Array, classes: int) -> Array:
    """Where holders disagree on a class, the majority's."""
    labels = targets.argmax(axis=1) if classes > 2 else targets[:, 0]
    return np.array(np.rint(labels) if classes else labels, np.float64)


def weights_from_gains(gains: Mapping[str, float]) -> dict[str, float]:
    """Routing weights from how far each site's own model beats the label prior."""
    best = max(gains.values(), default=0.0)
    if best <= 0:
        return dict.fromkeys(gains, 1.0)
    return {site: min(1.0, max(0.0, gain) / best + _LEAST_WEIGHT) for site, gain in gains.items()}


def corrected(own: Array, sent: Array, routed: Array, trust: Array, classes: int) -> Array:
    """Hybrid mode: the holders' trust-weighted label, from the site's own label and gradient."""
    labels = np.where(trust[:, None] > 0, own + sent - routed, own)
    if classes:
        labels = np.clip(labels, 0, 1)
    if classes > 2:
        labels /= labels.sum(axis=1, keepdims=True)
    return labels


def row_weights(trust: Array) -> Array:
    """Hybrid mode: with these, a person counts once over all the sites that hold them."""
    return 1 / np.maximum(1, trust)
