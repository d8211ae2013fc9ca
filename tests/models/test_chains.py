"""Which models train without autograd, and that they end where autograd would."""

import copy

import numpy as np
import pytest
import torch
from torch import nn

from fedloom.config.learning import Recipe
from fedloom.data.schema import Target
from fedloom.models.torch import dense, training
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network

TARGET = Target(task="classification", classes=("a", "b", "c"))
ROWS = Examples.of(np.random.default_rng(0).random((40, 16, 16), "f"), np.arange(40.0) % 3, 3)


class Own(nn.Module):
    def __init__(self, between=torch.relu):
        super().__init__()
        self.first, self.last, self.between = nn.Linear(256, 128), nn.Linear(128, 3), between

    def forward(self, x):
        return self.last(self.between(self.first(x.view(x.size(0), -1))))


def hooked():
    module = Own()
    module.first.weight.register_hook(torch.zeros_like)
    return module


def frozen():
    module = Own()
    module.first.requires_grad_(False)
    return module


@pytest.mark.parametrize("recipe", [Recipe(), Recipe(momentum=None, clip=0)], ids=["full", "plain"])
def test_a_chain_with_its_own_forward_ends_where_autograd_would(recipe):
    quick = Network(Own(), TARGET)
    slow = Network(copy.deepcopy(quick.module), TARGET)
    start = quick.vector()
    assert dense.suits(quick, ROWS, recipe)
    training.fit(quick, ROWS, recipe, round=1, seed=0)
    training.fit(slow, ROWS, recipe, round=1, seed=0, objective=lambda rows: slow.loss(ROWS, rows))
    assert np.abs(slow.vector() - start).max() > 0.01
    np.testing.assert_allclose(quick.vector(), slow.vector(), atol=1e-4)


@pytest.mark.parametrize(
    "module",
    [
        lambda: Own(torch.tanh),
        lambda: Own(nn.Sequential(nn.ReLU(), nn.Dropout(1e-9))),
        lambda: Own(lambda x: x.relu() if x.sum() < 1e9 else x),
        lambda: Own(lambda x: x.relu().detach()),
        hooked,
        frozen,
    ],
    ids=["tanh", "dropout", "branch", "detach", "hook", "frozen"],
)
def test_any_other_model_keeps_autograd(module):
    assert not dense.suits(Network(module(), TARGET), ROWS, Recipe())
