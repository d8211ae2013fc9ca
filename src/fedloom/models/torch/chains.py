"""Recognises a user's model that is only linear layers with ReLU between them."""

import copy
import operator
import warnings

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from fedloom.models.torch.building import Dense

_RELU = (nn.ReLU, torch.relu, functional.relu, "relu")
_SHAPING = (nn.Flatten, nn.Identity, torch.flatten, torch.reshape, getattr, operator.getitem)
_SHAPING_METHODS = ("flatten", "view", "reshape", "size", "squeeze")


def is_dense(module: nn.Module, inputs: Tensor) -> bool:
    """Whether it computes what `Dense` would with its weights, by its graph and on these rows."""
    if type(module) is Dense:
        return True
    layers = [layer for layer in module.modules() if type(layer) is nn.Linear]
    own = [parameter for layer in layers for parameter in (layer.weight, layer.bias)]
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    if list(map(id, own)) != list(map(id, trained)) or _has_hooks(module):
        return False
    if any(True for _ in module.buffers()):  # tracing could change one
        return False
    try:
        with (
            torch.no_grad(),
            torch.random.fork_rng(devices=[]),
            warnings.catch_warnings(action="ignore"),
        ):
            values = inputs.flatten(1)
            for depth, layer in enumerate(layers):
                values = layer(values.relu() if depth else values)
            is_chain = _steps(module) == ["linear", "relu"] * (len(layers) - 1) + ["linear"]
            return is_chain and torch.equal(module(inputs).reshape(values.shape), values)
    except Exception:  # as tracing does, where the code branches on its input
        return False


def _steps(module: nn.Module) -> list[str]:
    """All but those that only reshape. A copy is traced, since `forward` may set attributes."""
    steps = []
    for node in fx.Tracer().trace(copy.copy(module)).nodes:
        kind = type(module.get_submodule(node.target)) if node.op == "call_module" else node.target
        if node.op in ("placeholder", "output") or kind in (*_SHAPING, *_SHAPING_METHODS):
            continue
        steps.append("linear" if kind is nn.Linear else "relu" if kind in _RELU else "other")
    return steps


def _has_hooks(module: nn.Module) -> bool:
    of_layers = (x for own in module.modules() for key, x in vars(own).items() if "_hooks" in key)
    return any(of_layers) or any(parameter._backward_hooks for parameter in module.parameters())
