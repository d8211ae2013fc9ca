"""DP-SGD: a step takes a Poisson sample of the rows, clips each gradient, and adds noise."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fedloom.config.federation import Federation
from fedloom.config.learning import Recipe
from fedloom.methods.blinding import subkey
from fedloom.models.torch import optimizers, row_gradients
from fedloom.models.torch.building import seed_everything
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.privacy.budget import Budget
from fedloom.privacy.masks import stream
from fedloom.privacy.rotation import normal

_BATCHES = 16  # in an epoch
# How far noise alone would move a weight of the sites' mean, in a whole training. The best learning
# rate varies widely with rows and epsilon, and this hardly does.
_WALK = 0.14
_MOST_RATE = 4.0


@dataclass(frozen=True)
class Sampling:
    rate: float  # the chance of a row to be in a step
    steps: int  # of a round
    rounds: int
    batch: float  # the rows that a step is taken to have; their real number must not show
    clip: float
    noise: float  # its deviation, in units of `clip`
    recipe: Recipe
    decay: float | None  # from round to round; None for a straight line down to 0

    @classmethod
    def of(cls, federation: Federation, rows: int, budget: Budget) -> Self:
        given, rounds = federation.training, federation.rounds
        batches = max(round(rows / given.batch_size), 1) if given.batch_size else _BATCHES
        steps, clip = batches * (given.epochs or 1), given.clip or 1.0
        noise, rate = budget.sampled_noise(1 / batches, steps), given.learning_rate
        if rate is None and given.optimizer in (None, "sgd"):
            walk = noise * batches / rows * math.sqrt(steps * rounds / len(federation.sites))
            rate = min(_WALK / walk, _MOST_RATE) / clip * (1 - (given.momentum or 0))
        recipe = Recipe(
            optimizer=given.optimizer or "sgd",
            learning_rate=rate,
            momentum=given.momentum,
            weight_decay=given.weight_decay,
            proximal=given.proximal or 0.0,
            clip=0.0,
        )
        return cls(1 / batches, steps, rounds, rows / batches, clip, noise, recipe, given.decay)

    def factor(self, round: int, step: int) -> float:
        if self.decay is not None:
            return self.decay ** (round - 1)
        return 1 - (round - 1 + step / self.steps) / self.rounds


def fit(
    network: Network,
    examples: Examples,
    plan: Sampling,
    *,
    round: int,
    key: bytes,
    folder: str = "",
) -> None:
    """Changes the network in place. All that is drawn comes from `key`, dropout too."""
    seed_everything(int.from_bytes(subkey(key, "layers")[:7]))
    lots, keys = stream(subkey(key, "samples")), (subkey(key, n) for n in range(plan.steps))
    sizes = [parameter.numel() for parameter in network.parameters]

    def sample() -> Tensor:
        drawn = np.frombuffer(lots.update(bytes(4 * len(examples))), "<u4")
        return torch.from_numpy(np.flatnonzero(drawn < math.floor(plan.rate * 2**32)))

    with row_gradients.clipping(network, examples, plan.clip) as clipped_sum:

        def gradients(rows: Tensor) -> optimizers.Gradients:
            noises = torch.from_numpy(normal(next(keys), sum(sizes))).split(sizes)
            return [
                total.add_(noise.view(total.shape).to(total), alpha=plan.noise * plan.clip)
                / plan.batch
                for total, noise in zip(clipped_sum(rows), noises, strict=True)
            ]

        steps = ((sample(), plan.factor(round, step)) for step in range(plan.steps))
        optimizer = optimizers.build(network.parameters, network.module, plan.recipe, folder)
        optimizers.descend(optimizer, gradients, plan.recipe, steps, None)
