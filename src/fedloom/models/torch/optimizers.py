"""The steps of local training, with any optimizer."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedloom.config import hooks
from fedloom.config.learning import OPTIMIZERS, Recipe
from fedloom.models.torch.tensors import as_real

Gradients = Sequence[Tensor | None]  # None for a parameter that the batch did not reach
Steps = Iterable[tuple[Tensor, float]]  # each batch's rows, and its factor for the learning rate


class Optimizer(Protocol):
    parameters: list[Tensor]

    def step(self, gradients: Gradients, factor: float) -> None:
        """`factor` scales the learning rate of this step."""


def build(parameters: list[Tensor], module: nn.Module, recipe: Recipe, folder: str) -> Optimizer:
    if recipe.optimizer == "sgd":
        return _Sgd(parameters, recipe)
    given = {
        "lr": recipe.learning_rate,
        "momentum": recipe.momentum,
        "weight_decay": recipe.weight_decay,
    }
    options: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if isinstance(recipe.optimizer, str) and recipe.optimizer in OPTIMIZERS:
        built = getattr(torch.optim, OPTIMIZERS[recipe.optimizer])(parameters, **options)
    else:
        built = hooks.call(
            hooks.resolve(recipe.optimizer, folder), parameters, model=module, **options
        )
    return _Wrapped(built, parameters)


def descend(
    optimizer: Optimizer,
    gradients_of: Callable[[Tensor], Gradients],
    recipe: Recipe,
    steps: Steps,
    drift: NDArray[Any] | None,
) -> None:
    """`drift` is taken off every gradient."""
    parameters = optimizer.parameters
    anchors = [parameter.detach().clone() for parameter in parameters] if recipe.proximal else []
    drifts = None if drift is None else _shaped_like(parameters, drift)
    for rows, factor in steps:
        gradients = gradients_of(rows)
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
    pieces = torch.from_numpy(vector).split([as_real(like).numel() for like in parameters])
    shaped = [torch.empty_like(parameter) for parameter in parameters]
    for piece, tensor in zip(pieces, map(as_real, shaped), strict=True):
        tensor.copy_(piece.view(tensor.shape))
    return shaped


class _Sgd:
    """As torch.optim.SGD, whose first use costs every process 1.5 s of imports."""

    def __init__(self, parameters: list[Tensor], recipe: Recipe) -> None:
        self.parameters, self.recipe = parameters, recipe
        self.velocities = [torch.zeros_like(p) if recipe.momentum else None for p in parameters]

    def step(self, gradients: Gradients, factor: float) -> None:
        recipe = self.recipe
        for weight, change, velocity in zip(
            self.parameters, gradients, self.velocities, strict=True
        ):
            if change is None:
                continue
            if recipe.weight_decay:
                change = change.add(weight, alpha=recipe.weight_decay)
            if velocity is not None:
                change = torch.add(change, velocity, alpha=recipe.momentum, out=velocity)
            weight.sub_(change, alpha=recipe.sgd_rate * factor)


class _Wrapped:
    def __init__(self, optimizer: torch.optim.Optimizer, parameters: list[Tensor]) -> None:
        self.optimizer, self.parameters = optimizer, parameters
        self.rates = [group["lr"] for group in optimizer.param_groups]

    def step(self, gradients: Gradients, factor: float) -> None:
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        for group, rate in zip(self.optimizer.param_groups, self.rates, strict=True):
            group["lr"] = rate * factor
        self.optimizer.step()
        self.optimizer.zero_grad()
