"""Ridge, logistic and softmax regression on one site's rows, beside fixed offsets."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.methods import metrics

Array = NDArray[Any]
Moments = tuple[Array, Array]

_ITERATIONS = 40
_BLOCK = 8192
_ROWS_AN_INPUT = 25  # are enough to tell the shape of the loss


def moments(inputs: Array) -> Moments:
    """The inputs' means, and the sums of their centred products."""
    mean = inputs.mean(axis=0, dtype=np.float64)
    scatter = np.zeros((len(mean), len(mean)))
    for start in range(0, len(inputs), _BLOCK):
        block = inputs[start : start + _BLOCK] - mean.astype(inputs.dtype)
        scatter += block.T @ block
    # Rounding could make it negative where inputs depend on each other, as a column's hats do.
    return mean, scatter + np.diag(1e-5 * scatter.diagonal())


def scores(inputs: Array, weights: Array) -> Array:
    """The last row of `weights` is the bias."""
    result: Array = inputs @ weights[:-1].astype(inputs.dtype) + weights[-1]
    return result


def least_squares(inputs: Array, values: Array, penalties: Array, known: Moments) -> Array:
    """`known` are the moments of `inputs`."""
    mean, scatter = known
    centred = (values - values.mean(axis=0)).astype(inputs.dtype)
    slopes = np.linalg.solve(scatter + np.diag(penalties), inputs.T @ centred)
    return np.vstack([slopes, values.mean(axis=0) - mean @ slopes])


def fit(inputs: Array, targets: Array, offsets: Array, penalties: Array, classes: int) -> Array:
    """Minimises the summed loss, plus half of each squared weight times its input's penalty."""
    from scipy.optimize import minimize

    stride = max(len(inputs) // (_ROWS_AN_INPUT * (inputs.shape[1] + 100)), 1)
    mean, scatter = moments(inputs[::stride])
    # Searched in coordinates in which the loss is about round, so that few steps are needed.
    usual = float(np.mean(targets.var(axis=0))) * 0.7 + 1e-3 if classes else 1.0
    turn = np.zeros((len(mean) + 1,) * 2)
    turn[:-1, :-1] = np.linalg.inv(
        np.linalg.cholesky(usual * stride * scatter + np.diag(penalties))
    ).T
    turn[-1] = np.append(-mean @ turn[:-1, :-1], (usual * len(inputs)) ** -0.5)

    def loss_and_gradient(point: Array) -> tuple[float, Array]:
        weights = turn @ point.reshape(len(turn), -1)
        raw = scores(inputs, weights) + offsets
        errors, pull = (
            metrics.predictions(raw, classes) - targets,
            penalties[:, None] * weights[:-1],
        )
        gradient = np.vstack([inputs.T @ errors.astype(inputs.dtype) + pull, errors.sum(axis=0)])
        total = loss(raw, targets, classes) + float((pull * weights[:-1]).sum()) / 2
        return total, (turn.T @ gradient).ravel()

    start = np.zeros(len(turn) * targets.shape[1])
    # The gradient is in units of the weights' standard errors.
    options = {"maxiter": _ITERATIONS, "ftol": 0, "gtol": 0.01}
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
    weights: Array = turn @ found.x.reshape(len(turn), -1)
    return weights


def loss(raw: Array, targets: Array, classes: int) -> float:
    if not classes:
        return float(np.square(raw - targets).sum() / 2)
    if classes == 2:
        return float((np.logaddexp(0, raw) - raw * targets).sum())
    return float(-(metrics.log_probabilities(raw) * targets).sum())
