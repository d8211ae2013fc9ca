"""One round of local training."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fedloom.config import hooks
from fedloom.config.learning import Recipe
from fedloom.config.values import is_hook
from fedloom.models.torch import dense, optimizers, pairing
from fedloom.models.torch.building import seed_everything
from fedloom.models.torch.examples import AsDataset, Examples
from fedloom.models.torch.network import Network

_MOST_PACE = 32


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

    paces = _paces(network) if recipe.scale_embeddings else {}

    def gradients(rows: Tensor) -> optimizers.Gradients:
        found = network.gradients(objective(rows) if objective else network.loss(examples, rows))
        if is_hook(recipe.optimizer):  # it may be one that needs a sparse gradient
            return found
        found = [g.to_dense() if g is not None and g.is_sparse else g for g in found]
        for place, pace in paces.items():
            if (gradient := found[place]) is not None:
                found[place] = gradient * pace
        return found

    optimizer = optimizers.build(network.parameters, network.module, recipe, folder)
    optimizers.descend(optimizer, gradients, recipe, steps, drift)


def _paces(network: Network) -> dict[int, float]:
    """For the embeddings among its parameters, by place: the squared length of a row as built.

    A linear layer's rows begin with a length under 1. Torch makes an embedding's far longer, so
    the same steps of SGD hardly turn them.
    """
    layers = list(network.module.modules())
    tables = {id(x.weight) for x in layers if isinstance(x, nn.Embedding | nn.EmbeddingBag)}
    tables -= {id(x.weight) for x in layers if isinstance(x, nn.Linear)}  # tied to an output layer
    return {
        place: float(network.as_built[name].float().square().sum(1).mean().clamp(1, _MOST_PACE))
        for place, (name, weights) in enumerate(network.tensors()[0].items())
        if id(weights) in tables
    }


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
