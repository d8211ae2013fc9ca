"""The arithmetic that all peers share, so that they differ only in how they orchestrate it."""

import argparse
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.speed import fashion_cnn

SITES = 10
BATCH_SIZE = 64
LEARNING_RATE = 0.05
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Job:
    data: str
    model: str
    rounds: int

    @classmethod
    def from_arguments(cls) -> Job:
        parser = argparse.ArgumentParser()
        parser.add_argument("--data", required=True, type=os.path.abspath)
        parser.add_argument("--model", required=True, choices=["mlp", "cnn"])
        parser.add_argument("--rounds", required=True, type=int)
        return cls(**vars(parser.parse_args()))

    def network(self, weights=None) -> nn.Module:
        """With the given tensors or arrays by name, or else with the weights of round 0."""
        torch.manual_seed(0)
        if self.model == "cnn":
            network = fashion_cnn.build()
        else:
            hidden = (nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 200), nn.ReLU())
            network = nn.Sequential(*hidden, nn.Linear(200, 10))
        if weights is not None:
            network.load_state_dict({key: torch.as_tensor(value) for key, value in weights.items()})
        return network

    def rows(self, site: int) -> tuple[torch.Tensor, torch.Tensor]:
        return _read(Path(self.data, f"site-{site:02}.npz"))

    def size(self, site: int) -> int:
        return len(self.rows(site)[1])

    def train(self, network: nn.Module, site: int, round: int) -> nn.Module:
        """One epoch. torch.optim takes a second to import, which a peer would pay per process."""
        images, labels = self.rows(site)
        order = np.random.default_rng([site, round]).permutation(len(labels))
        parameters = list(network.parameters())
        for batch in torch.from_numpy(order).split(BATCH_SIZE):
            scores = network(images.index_select(0, batch))
            loss = nn.functional.cross_entropy(scores, labels[batch])
            gradients = torch.autograd.grad(loss, parameters)
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.data.add_(gradient, alpha=-LEARNING_RATE)
        return network

    def accuracy(self, network: nn.Module) -> float:
        images, labels = _read(Path(self.data, "test.npz"))
        with torch.inference_mode():
            scores = torch.cat([network(part) for part in images.split(256)])
        return (scores.argmax(dim=1) == labels).double().mean().item()


def as_arrays(network: nn.Module) -> dict[str, np.ndarray]:
    return {key: tensor.numpy() for key, tensor in network.state_dict().items()}


@cache
def _read(file: Path) -> tuple[torch.Tensor, torch.Tensor]:
    with np.load(file) as arrays:
        return torch.from_numpy(arrays["x"]), torch.from_numpy(arrays["y"])
