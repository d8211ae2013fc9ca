"""Tries a model, its loss and its metrics on a few rows whose targets have a shape."""

import warnings
from typing import Any

import torch

from fedloom.errors import InputError
from fedloom.models.torch import hook_metrics, pairing
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import answer
from fedloom.models.torch.scoring import blaming
from fedloom.models.torch.shaped import scoring
from fedloom.models.torch.shaped.network import ShapedNetwork


def try_hooks(network: ShapedNetwork, few: Examples, own_metrics: Any) -> None:
    [(returned, targets)] = scoring.passes(network, few, [torch.arange(len(few))])
    raw = answer(returned)
    given = f"outputs of shape {tuple(raw.shape)} and "
    given += "targets" if few.shaped and few.shaped.source is not None else "the inputs as targets"
    given += f" of shape {tuple(targets.shape)}" if isinstance(targets, torch.Tensor) else ""
    with (
        blaming(f"training.loss cannot take {given}:"),
        warnings.catch_warnings(record=True, action="always") as caught,
        pairing.refusing_broadcasts("loss", network.module),
    ):
        network.loss_of(returned, targets)
    if any("target size" in str(warning.message) for warning in caught):
        raise InputError(f"training.loss broadcasts {given}, which pairs the wrong values.")
    network.reads(returned, targets)
    if own_metrics is not None:
        with blaming(f"training.metrics cannot take {given}:"), torch.no_grad():
            hook_metrics.as_given(own_metrics(raw.detach(), targets), len(few))
