"""What a site makes of the routed gradient `G`, in vertical and in hybrid mode."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from fedloom.methods import metrics

Array = NDArray[np.float64]

_MOMENTUM = 0.5
_LEAST_WEIGHT = 0.001
_ROWS_TO_RESCALE = 20_000


def with_momentum(offsets: Array, previous: Array) -> Array:
    return offsets + _MOMENTUM * (offsets - previous)


def left_out(joint: Array, own: Array, share: Array, fallback: Array) -> Array:
    """The joint score had this site not taken part; `fallback` where it is the only holder."""
    others = (1 - share)[:, None]
    alone = others < 1e-9
    return np.where(alone, fallback, (joint - share[:, None] * own) / np.where(alone, 1, others))


def rescaled(scores: Sequence[Array], labels: Array, classes: int) -> Array:
    """The best mix of `scores` plus a bias. Fitted to the rows that it is for, it errs upwards."""
    from scipy.optimize import minimize

    parts = np.stack([part - part.mean(axis=0) for part in scores], axis=-1)
    parts /= np.sqrt(np.mean(parts**2, axis=(0, 1))) + 1e-9
    stride = -(-len(labels) // _ROWS_TO_RESCALE)
    some, truth = parts[::stride], labels[::stride]
    wanted, count = metrics.as_targets(truth, classes), len(scores)

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        mixed = some @ point[:count] + point[count:]
        errors = (metrics.predictions(mixed, classes) - wanted) / len(truth)
        gradient = np.concatenate([np.tensordot(errors, some), errors.sum(axis=0)])
        return metrics.row_losses(mixed, truth, classes).mean(), gradient

    start = np.concatenate([np.zeros(count), prior_scores(wanted, classes)])
    best = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 50})
    mixed: Array = parts @ best.x[:count] + best.x[count:]
    return mixed


def disagreement(excess: Array, own_weight: float, weight: Array, classes: int) -> Array:
    """For each shared ID, how far a site's label is from the other holders'; 0 or 1 for classes.

    `excess` is its label less the mean of all holders, whose weights add up to `weight`.
    """
    shared = weight - own_weight > 1e-9
    distance: Array = (
        np.abs(excess[shared]).max(axis=1) * weight[shared] / (weight - own_weight)[shared]
    )
    return (distance > 0.501).astype(np.float64) if classes else distance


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
