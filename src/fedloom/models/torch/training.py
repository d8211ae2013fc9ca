"""One round of local training."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from fedloom.config import hooks
from fedloom.config.learning import Recipe
from fedloom.config.values import is_hook
from fedloom.models.torch import dense, optimizers, pairing
from fedloom.models.torch.building import seed_everything
from fedloom.models.torch.examples import AsDataset, Examples
from fedloom.models.torch.network import Network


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
    if objective is None and dense.suits(network, examples, recipe):
        dense.fit(network, examples, recipe, steps, drift)
        return

    def gradients(rows: Tensor) -> optimizers.Gradients:
        found = network.gradients(objective(rows) if objective else network.loss(examples, rows))
        if is_hook(recipe.optimizer):  # it may be one that needs a sparse gradient
            return found
        return [g.to_dense() if g is not None and g.is_sparse else g for g in found]

    optimizer = optimizers.build(network.parameters, network.module, recipe, folder)
    optimizers.descend(optimizer, gradients, recipe, steps, drift)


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
    # Watching slows it, and a loop that is right in round 1 stays so.
    with pairing.refusing_broadcasts("fit", network.module) if round == 1 else nullcontext():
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
