"""Tries a user's model and loss on a few rows, and refuses what would train to a wrong result."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedloom.data.schema import Features
from fedloom.errors import InputError
from fedloom.models.torch import pairing, scoring
from fedloom.models.torch.building import Dense
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.forms import OutputForm
from fedloom.models.torch.network import Network
from fedloom.models.torch.shaped import probing as shaped_probing
from fedloom.models.torch.shaped.network import ShapedNetwork
from fedloom.models.torch.state import HomeState, undone
from fedloom.models.torch.tensors import as_real, copies, replaced
from fedloom.names import listed

_ROWS = 7


def can_make_up(network: Network, features: Features) -> bool:
    """Or else the first chance is at each site, before it trains."""
    return features.shape is not None and network.shaped is None


def with_made_up_rows(network: Network, features: Features, own_metrics: Any = None) -> None:
    """For a party that has no rows."""
    if features.shape is None or network.shaped or _is_built_in(network, own_metrics):
        return
    shape, labels = (_ROWS, *features.shape), np.arange(_ROWS, dtype=np.float64)
    labels %= max(network.classes, 2)
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    rows = (noise > 0).long() if features.layout == "integer array" else (1 + 3 * noise)
    zeros = Examples.of(torch.zeros_like(rows), labels, network.classes)
    with scoring.blaming(f"The model cannot take rows of shape {features.shape}:"):
        raw = _scored(network, zeros)
    _try_hooks(network, zeros, raw, own_metrics)
    with suppress(RuntimeError, ValueError, IndexError):  # it may take only rows of some range
        _try_training(network, Examples.of(rows, labels, network.classes))


def with_rows(network: Network, examples: Examples, own_metrics: Any = None) -> None:
    if _is_built_in(network, own_metrics):
        return
    few = examples.subset(np.arange(len(examples)) < _ROWS)
    shape = (
        f" of shape {tuple(few.source.shape[1:])}"
        if isinstance(few.source, Tensor)
        else " like these"
    )
    few = replace(few, labels=np.nan_to_num(few.labels))  # a vertical site may have none yet
    with scoring.blaming(f"The model cannot take rows{shape}:"):
        raw = _scored(network, few)
    if isinstance(network, ShapedNetwork):
        with undone(network):
            shaped_probing.try_hooks(network, few, own_metrics)
    else:
        _try_hooks(network, few, raw, own_metrics)
    with scoring.blaming("The model cannot be trained on a batch of these rows:"):
        _try_training(network, few)


@contextmanager
def keeping_only_what_travels(network: Network, examples: Examples) -> Iterator[None]:
    """Refuses a training that leaves the model's answers to depend on more than its vector."""
    if type(network.module) is Dense:
        yield
        return
    before = HomeState(network)
    yield
    changed = before.changed()
    if changed and _matters(network, examples, before.put_back):
        names = listed(".".join(filter(None, place)) for place in changed[:5])
        raise InputError(
            f"Training changes {names} in the model, and its answers depend on that. Only "
            "parameters, single flags and counters, and buffers that begin with finite floats "
            "travel, so the published model would answer otherwise. Use register_buffer with "
            "such a value, or set it in the factory."
        )


def _is_built_in(network: Network, own_metrics: Any) -> bool:
    return type(network.module) is Dense and not (network.own_loss or own_metrics)


@torch.no_grad()
def _scored(network: Network, examples: Examples) -> Tensor:
    network.module.eval()
    with replaced(copies(network.tensors()[1].values())):
        raw = network.raw(examples.inputs(torch.arange(len(examples))))
    if len(raw) != len(examples):
        raise InputError(
            f"The model's output for {len(examples)} rows has shape {tuple(raw.shape)}. Its first "
            "axis must be the rows."
        )
    if not (network.shaped and network.shaped.guessed):
        network.as_scores(raw)
    return raw


def _try_hooks(network: Network, examples: Examples, raw: Tensor, own_metrics: Any) -> None:
    rows = network.made_up(raw)
    given = f"outputs of shape {('n', *raw.shape[1:])} and targets of shape (n,):".replace("'", "")
    if own_metrics is not None:
        with scoring.blaming(f"training.metrics cannot take {given}"):
            scoring.own_sums(network, own_metrics, rows.outputs, rows.targets)
    if network.own_loss is None:
        return
    with (
        scoring.blaming(f"training.loss cannot take {given}"),
        replaced(copies(network.tensors()[1].values())),
    ):
        with pairing.refusing_broadcasts("loss", network.module):
            network.loss(examples, torch.arange(len(examples)))
        one_score = network.form is OutputForm.SCORES and math.prod(raw.shape[1:]) == 1
        if one_score and not network.returns_several:
            _require_scores_loss(network, rows)


@torch.no_grad()
def _require_scores_loss(network: Network, rows: pairing.Predictions) -> None:
    """A loss that is least at other outputs than fedloom takes for right trains a wrong model."""
    targets = rows.targets

    def at(outputs: Tensor) -> float:
        return network.own_loss_of(outputs.to(rows.outputs).view_as(rows.outputs), targets).item()

    right = at(targets)
    if not network.classes:
        if min(at(targets - 3), at(targets + 3), at(targets / 3)) < right - 0.01 * abs(right):
            raise InputError(
                "training.loss is not least where the output equals the target, which is the "
                "standardised label. Predictions would be wrong."
            )
    elif right < min(at(size * (2 * targets - 1)) for size in (0.5, 1, 4)) - 1e-3:
        raise InputError(
            "training.loss takes the model's output for a probability, but it is a raw score, "
            "which says no only under 0. End the model with a sigmoid, or use "
            "binary_cross_entropy_with_logits."
        )


def _try_training(network: Network, examples: Examples) -> None:
    """Two steps that change no weight."""

    def whole_numbers() -> dict[str, int]:
        changing = network.tensors()[1].items()
        return {name: int(t) for name, t in changing if not as_real(t).is_floating_point()}

    seen = [whole_numbers()]
    with undone(network):
        with keeping_only_what_travels(network, examples):
            network.module.train()
            for _ in range(2):
                network.gradients(network.loss(examples, torch.arange(len(examples))))
                seen.append(whole_numbers())
        for name in seen[0]:
            first, second, third = (values[name] for values in seen)
            if second - first == third - second or {first, second, third} <= {0, 1}:
                continue  # a counter, or a flag that the sites vote on
            if _matters(network, examples, partial(network.module.get_buffer(name).sub_, 1)):
                raise InputError(
                    f"The model picks its buffer '{name}' from the data. Sites may pick "
                    "differently, and their mean is no pick at all. Set it in the factory."
                )


def _matters(network: Network, examples: Examples, change: Callable[[], Any]) -> bool:
    """Whether the change shows in the model's scores."""
    few = examples.subset(np.arange(len(examples)) < _ROWS)

    def outputs() -> Tensor:
        with torch.random.fork_rng(devices=[]):
            return _scored(network, few)

    usual = outputs()
    try:
        change()
        return not torch.allclose(outputs(), usual, rtol=0.02, atol=0.02, equal_nan=True)
    except Exception:
        return True
