"""One round of local training."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from fedloom.config import hooks
from fedloom.config.learning import Recipe
from fedloom.models.torch import optimizers
from fedloom.models.torch.building import seed_everything
from fedloom.models.torch.dense import DenseGradients
from fedloom.models.torch.examples import AsDataset, Examples
from fedloom.models.torch.network import Network
from fedloom.models.torch.optimizers import Gradients


def fit(
    network: Network,
    examples: Examples,
    recipe: Recipe,
    *,
    round: int,
    seed: int,
    folder: str = "",
    objective: Callable[[Tensor], Tensor] | None = None,
    drift: NDArray[Any] | None = None,
) -> None:
    """Changes the network in place.

    `objective` gives the loss of a batch of row numbers, in place of the network's own. `drift`
    is taken off every gradient.
    """
    seed_everything(seed)
    network.module.train()
    steps = batches(len(examples), recipe, round=round, seed=seed)
    standard = objective is None and recipe.optimizer == "sgd" and DenseGradients.suit(network)
    dense = DenseGradients(network, examples) if standard else None
    if dense is not None and recipe.is_plain and drift is None:
        dense.descend(steps, recipe.sgd_rate)
        return

    parameters = network.parameters if dense is None else [dense.weights]
    optimizer = optimizers.build(parameters, network.module, recipe, folder)
    anchors = [parameter.detach().clone() for parameter in parameters] if recipe.proximal else []
    drifts = None if drift is None else _shaped_like(parameters, drift)
    for rows, factor in steps:
        gradients: Gradients
        if dense is not None:
            gradients = [dense.gradient(rows)]
        else:
            loss = objective(rows) if objective else network.loss(examples, rows)
            gradients = torch.autograd.grad(loss, parameters, allow_unused=True)
        with torch.no_grad():
            if recipe.proximal:
                gradients = proximal(gradients, parameters, anchors, recipe.proximal)
            if recipe.clip:
                gradients = _clipped(gradients, recipe.clip)
            if drifts is not None:
                gradients = [
                    g if g is None else g - d for g, d in zip(gradients, drifts, strict=True)
                ]
            optimizer.step(gradients, factor)


def fit_by(
    loop: Callable[..., Any],
    network: Network,
    examples: Examples,
    *,
    round: int,
    seed: int,
    site: str,
) -> None:
    """The same, by the user's own loop."""
    seed_everything(seed)
    network.module.train()
    data = AsDataset(examples, network.dtype)
    hooks.call(loop, network.module, data, round=round, site=site, device=network.device)


def batches(count: int, recipe: Recipe, *, round: int, seed: int) -> Iterator[tuple[Tensor, float]]:
    """Whole epochs of shuffled row numbers, each batch with its factor for the learning rate."""
    generator, plan = torch.Generator().manual_seed(seed), recipe.schedule(count, round)
    shuffled = (
        rows
        for _ in range(plan.epochs)
        for rows in torch.randperm(count, generator=generator).tensor_split(list(plan.cuts))
    )
    return zip(shuffled, plan.factors, strict=True)


def proximal(
    gradients: Gradients, parameters: Sequence[Tensor], anchors: Sequence[Tensor], strength: float
) -> Gradients:
    """FedProx: adds the gradient of strength / 2 times the squared distance to the global model."""
    return [
        None if gradient is None else gradient + strength * (parameter - anchor)
        for gradient, parameter, anchor in zip(gradients, parameters, anchors, strict=True)
    ]


def _clipped(gradients: Gradients, limit: float) -> Gradients:
    norm = math.sqrt(sum(torch.linalg.vector_norm(g).square() for g in gradients if g is not None))
    if norm <= limit:
        return gradients
    return [None if gradient is None else gradient * (limit / norm) for gradient in gradients]


def _shaped_like(parameters: Sequence[Tensor], vector: NDArray[Any]) -> list[Tensor]:
    pieces = torch.from_numpy(vector).split([parameter.numel() for parameter in parameters])
    return [piece.view_as(like).to(like) for piece, like in zip(pieces, parameters, strict=True)]
