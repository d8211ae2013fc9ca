import numpy as np
import pytest
import torch
from torch import nn

from fedloom.config.learning import Recipe
from fedloom.data.schema import Target
from fedloom.models.torch import optimizers, training
from fedloom.models.torch.building import Dense
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network

PLAIN = {"momentum": None, "clip": 0.0, "min_steps": 0, "decay": 1.0}


def setting(classes, rows=50, wrap=False):
    rng, names = np.random.default_rng(0), tuple(map(str, range(classes)))
    target = Target(task="classification" if classes else "regression", classes=names)
    labels = rng.integers(0, classes, rows).astype(float) if classes else rng.normal(size=rows)
    torch.manual_seed(0)
    module = Dense([4, 6, 5, target.outputs])
    network = Network(nn.Sequential(module) if wrap else module, target, precision="float64")
    return network, Examples.of(rng.normal(size=(rows, 4)), labels, classes)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(
    "recipe", [Recipe(batch_size=16, **PLAIN), Recipe(clip=0.3, proximal=0.1, weight_decay=0.01)]
)
@pytest.mark.parametrize("retargeted", [False, True])
def test_built_in_models_train_as_they_would_under_autograd(classes, recipe, retargeted):
    vectors = []
    for wrap in (False, True):  # inside a Sequential, it is a user's model like any other
        network, examples = setting(classes, wrap=wrap)
        if retargeted:
            soft = examples.targets(torch.arange(50)).double().numpy()
            examples = examples.retargeted(soft, np.linspace(1, 3, 50))
        training.fit(network, examples, recipe, round=2, seed=1)
        vectors.append(network.vector())
    assert vectors[0] == pytest.approx(vectors[1], abs=1e-12)
    assert np.abs(vectors[0] - setting(classes)[0].vector()).max() > 0.005


@pytest.mark.parametrize(
    ("recipe", "reference"),
    [
        (
            Recipe(**PLAIN | {"momentum": 0.9, "weight_decay": 0.1}),
            lambda p: torch.optim.SGD(p, 0.05, 0.9, weight_decay=0.1),
        ),
        (Recipe(optimizer="adam", learning_rate=None, **PLAIN), torch.optim.Adam),
    ],
)
def test_optimizers_step_as_torchs_do(recipe, reference):
    network, examples = setting(3, rows=200)
    training.fit(network, examples, recipe, round=1, seed=1)
    twin = setting(3)[0]
    optimizer = reference(twin.parameters)
    for rows, _ in training.batches(200, recipe, round=1, seed=1):
        optimizer.zero_grad()
        twin.loss(examples, rows).backward()
        optimizer.step()
    assert network.vector() == pytest.approx(twin.vector(), abs=1e-12)


def test_fedprox_pulls_towards_the_global_model():
    [pulled] = optimizers.proximal(
        [torch.tensor([1.0])], [torch.tensor([5.0])], [torch.tensor([3.0])], 0.25
    )
    assert pulled.item() == 1.5


@pytest.mark.parametrize(
    ("rows", "sizes"), [(10, [10]), (65, [65]), (129, [64, 65]), (130, [64, 64, 2])]
)
def test_batches_cover_each_row_once_and_none_is_a_single_row(rows, sizes):
    found = [
        batch for batch, _ in training.batches(rows, Recipe(epochs=1, min_steps=0), round=1, seed=0)
    ]
    assert [len(batch) for batch in found] == sizes
    assert sorted(torch.cat(found).tolist()) == list(range(rows))
