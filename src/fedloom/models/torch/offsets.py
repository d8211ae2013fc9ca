"""Vertical training: a site fits its own model to what the others' scores leave unexplained."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedloom.config.learning import Recipe
from fedloom.data.schema.compact import CompactInputs
from fedloom.models.torch import training
from fedloom.models.torch.building import Dense
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network

_LBFGS_ITERATIONS = 30
_OWN_LOSS_SHARE = 0.2  # keeps a multi-class network useful where few sites hold an ID


def fit(
    network: Network,
    examples: Examples,
    offsets: NDArray[np.float64],
    penalty: float,
    recipe: Recipe | None,
    *,
    round: int,
    seed: int,
    folder: str,
) -> None:
    """Minimises the summed loss of score plus offset, and penalty / 2 times the squared weights.

    With no recipe, the model must be linear, and is solved for.
    """
    shift = torch.from_numpy(offsets)
    if recipe is None:
        _solve(network, examples, shift, penalty)
        return
    own_share = _OWN_LOSS_SHARE if network.outputs > 1 and not is_linear(network) else 0.0
    matrices = [parameter for parameter in network.parameters if parameter.ndim > 1]

    def objective(rows: Tensor) -> Tensor:
        scores, targets = network.scores(examples.inputs(rows)), examples.targets(rows)
        losses = network.losses(scores + shift[rows].to(scores), targets)
        if own_share:
            losses = losses + own_share * network.losses(scores, targets)
        if examples.weights is not None:
            losses = losses * examples.weights[rows].to(losses)
        size = sum(matrix.square().sum() for matrix in matrices)
        return losses.mean() + penalty / (2 * len(examples)) * size

    training.fit(
        network, examples, recipe, round=round, seed=seed, folder=folder, objective=objective
    )


def is_linear(network: Network) -> bool:
    return isinstance(network.module, Dense) and len(network.module.layers) == 1


def _solve(network: Network, examples: Examples, shift: Tensor, penalty: float) -> None:
    """L-BFGS in double precision: in single, its line search stalls short of the optimum."""
    from scipy.optimize import minimize

    rows = torch.arange(len(examples))
    if isinstance(examples.source, CompactInputs):
        inputs = examples.source.sparse(examples.positions.numpy())
    else:
        inputs = examples.inputs(rows).flatten(1).double().numpy()
    targets = examples.targets(rows)
    weights = torch.ones(len(rows)) if examples.weights is None else examples.weights
    outputs = network.outputs

    def loss_and_gradient(point: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        matrix, bias = point[:-outputs].reshape(outputs, -1), point[-outputs:]
        scores = torch.from_numpy(inputs @ matrix.T + bias).requires_grad_()
        loss = (network.losses(scores + shift, targets) * weights).sum()
        errors = torch.autograd.grad(loss, scores)[0].numpy()
        gradient = np.append(errors.T @ inputs + penalty * matrix, errors.sum(axis=0))
        total = loss.item() + penalty / 2 * np.square(matrix).sum()
        return total / len(rows), gradient / len(rows)

    start = network.vector().astype(np.float64)
    options = {"maxiter": _LBFGS_ITERATIONS, "ftol": 0, "gtol": 1e-11}
    network.load(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x)
