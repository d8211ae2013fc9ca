"""Builds a model: `linear`, `mlp`, or the user's own."""

import itertools
import math
import random
from contextlib import suppress

import numpy as np
import torch
from torch import nn

from fedloom.config import hooks
from fedloom.config.learning import Model
from fedloom.data.schema import Features, Target
from fedloom.errors import InputError
from fedloom.models.torch import products


class Dense(nn.Module):
    """Linear layers with ReLU between them. With one layer, it is the linear model."""

    def __init__(self, sizes: list[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        values = inputs.flatten(1).to(next(self.parameters()).dtype)
        for depth, layer in enumerate(self.layers):
            values = products.through(layer, values.relu() if depth else values)
        return values


def seed_everything(seed: int) -> None:
    """Users' models, datasets and loops draw from all three global generators."""
    torch.default_generator.manual_seed(seed)
    # torch.manual_seed costs a millisecond for each kind of device, even one that is not there.
    if torch.accelerator.is_available():
        torch.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


def build(spec: Model, features: Features, target: Target, *, seed: int, folder: str) -> nn.Module:
    seed_everything(seed)
    inputs = None if features.shape is None else math.prod(features.shape)
    outputs = target.shaped.outputs or inputs if target.shaped else target.outputs
    if spec.factory is not None:
        return _build_own(spec, folder, features, inputs=inputs, outputs=outputs)
    if inputs is None or outputs is None:
        raise InputError(f"Data from a loader needs your own model, not model: {spec.type}.")
    if target.task == "segmentation":
        raise InputError(f"task: segmentation needs your own model, not model: {spec.type}.")
    module = Dense([inputs, *spec.hidden, outputs])
    if spec.is_linear:
        zero_last_layer(module)
    return module


def is_stock(module: nn.Module) -> bool:
    """Whether it is all torch's own layers or ours, whose habits are known."""
    kinds = {type(layer) for layer in module.modules()}
    return all(kind is Dense or kind.__module__.startswith("torch.nn.") for kind in kinds)


def zero_last_layer(module: nn.Module) -> None:
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear)]
    for layer in layers[-1:]:
        for parameter in layer.parameters():
            if parameter.requires_grad:
                nn.init.zeros_(parameter)


def _build_own(spec: Model, folder: str, features: Features, **offered: object) -> nn.Module:
    factory = hooks.resolve(spec.factory or "", folder)
    name = getattr(factory, "__name__", "function")
    try:
        module = hooks.call(factory, shape=features.shape, **offered)
    except Exception as error:
        raise InputError(
            f"The model factory '{name}' raised {type(error).__name__}.", str(error)
        ) from error
    if not isinstance(module, nn.Module):
        raise InputError(
            f"The model factory '{name}' returned {type(module).__name__}, not a torch.nn.Module."
        )
    tensors = [*module.parameters(), *module.buffers()]
    lazy = any(map(nn.parameter.is_lazy, tensors))
    if features.shape is not None and (lazy or not all(b.numel() for b in module.buffers())):
        # Lazy layers and the observers of quantisation take their shapes from a first batch.
        rows = torch.randn(2, *features.shape)
        with torch.no_grad(), suppress(RuntimeError, ValueError, TypeError):
            module.eval()((rows > 0).long() if features.layout == "integer array" else rows)
    if any(map(nn.parameter.is_lazy, tensors)):
        raise InputError(
            f"'{name}' returned a model with lazy layers. Run it once, in the factory."
        )
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise InputError(f"The model factory '{name}' returned a model with nothing to train.")
    if is_stock(module):  # a user's own forward may call view(), which this layout breaks
        for layer in module.modules():
            if isinstance(layer, nn.Conv2d):
                layer.to(memory_format=torch.channels_last)
    return module
