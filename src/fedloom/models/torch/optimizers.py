"""The optimizers of local training, behind one call."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from fedloom.config import hooks
from fedloom.config.learning import OPTIMIZERS, Recipe

Gradients = Sequence[Tensor | None]  # None for a parameter that the batch did not reach


class Optimizer(Protocol):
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
