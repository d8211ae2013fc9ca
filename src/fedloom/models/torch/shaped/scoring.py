"""Scores a network whose target has a shape, a batch at a time: all its outputs may not fit."""

from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedloom import limits
from fedloom.errors import FedloomError, InputError
from fedloom.methods.metrics import Array, Tally
from fedloom.methods.paired import GROUP
from fedloom.methods.tasks import Shaped
from fedloom.models.torch import hook_metrics
from fedloom.models.torch.examples import Examples, PerRow, without_single
from fedloom.models.torch.network import answer
from fedloom.models.torch.scoring import blaming
from fedloom.models.torch.shaped.network import ShapedNetwork
from fedloom.models.torch.tensors import copies, replaced


def batch_size(shaped: Shaped) -> int:
    """The layers of a segmentation are many times as large as its mask."""
    return max(2, min(128, 2**18 // max(shaped.size, 1)))


def passes(
    network: ShapedNetwork, examples: Examples, batches: Sequence[Tensor] | None = None
) -> Generator[tuple[Any, Any]]:
    """What the model returns for each batch, and the targets."""
    network.module.eval()
    with replaced(copies(network.tensors()[1].values())):  # some layers learn even while scoring
        for rows in batches or _batches(network, torch.arange(len(examples))):
            with blaming("The model cannot take rows like these:"):
                returned, targets = network.forward(examples, rows)
            _require_rows(answer(returned), len(rows))
            yield returned, targets


@torch.no_grad()
def tally(network: ShapedNetwork, examples: Examples, own_metrics: Any = None) -> Tally:
    shaped, count, loss = network.shaped, len(examples), 0.0
    totals, lined, kept = np.zeros(shaped.length), [], []
    for returned, targets in passes(network, examples):
        raw = answer(returned)
        loss += network.loss_of(returned, targets).mean().item() * len(raw)
        if network.reads(returned, targets):
            lined.append([x.cpu().numpy() for x in network.lined_up(raw, targets)])
            if shaped.task != "survival":  # whose pairs reach from batch to batch
                totals += shaped.totals(*lined.pop())
        if own_metrics is not None:
            kept.append((raw, targets))
    if lined:
        totals += shaped.totals(*map(np.concatenate, zip(*lined, strict=True)))
    if not np.isfinite(loss):
        raise FedloomError("the loss is NaN or infinite on the rows that it scores")
    own = {}
    if kept:
        with blaming("training.metrics cannot take these outputs and targets:"):
            own = hook_metrics.as_given(own_metrics(*map(joined, zip(*kept, strict=True))), count)
    sums = {name: x for name, x in own.items() if name.rpartition(".")[2] != "loss"}
    capped = totals.clip(-limits.MAX_STATISTIC, limits.MAX_STATISTIC)
    return Tally(rows=count, weight=count, sums=sums | {"loss": loss}, totals=capped.tolist())


def groups(network: ShapedNetwork, rows: Tensor) -> Sequence[Tensor]:
    """The batches over which losses are paired. The user's loss gives only their mean."""
    return without_single(rows, GROUP) if network.own_loss else _batches(network, rows)


@torch.no_grad()
def losses(network: ShapedNetwork, examples: Examples) -> Array:
    """Row by row. The examples may be scaled for another training, whose rival the network is."""
    parts, ours = [], examples.shaped.form if examples.shaped else network.shaped
    for returned, targets in passes(
        network, examples, groups(network, torch.arange(len(examples)))
    ):
        if network.shaped.standardised or ours.standardised:
            factor, shift = (
                torch.from_numpy(x).to(targets) for x in _rescaling(network.shaped, ours)
            )
            returned = answer(returned) * factor + shift
        parts.append(network.loss_of(returned, targets).expand(len(answer(returned))))
    return torch.cat(parts).double().cpu().numpy()


@torch.no_grad()
def predictions(network: ShapedNetwork, examples: Examples) -> Array:
    network.module.eval()
    # A single row goes in twice, since `squeeze()` would take its axis away.
    every, parts = torch.arange(max(len(examples), 2)) % len(examples), []
    with replaced(copies(network.tensors()[1].values())):
        for rows in _batches(network, every):
            with blaming("The model cannot take rows like these:"):
                raw = network.raw(examples.inputs(rows))
            _require_rows(raw, len(rows))
            parts.append(network.predicted(raw).cpu())
    if len({part.shape[1:] for part in parts}) > 1:
        ragged = (row for part in parts for row in part.numpy())
        return np.fromiter(ragged, object, len(examples))
    return torch.cat(parts)[: len(examples)].numpy()


def _batches(network: ShapedNetwork, rows: Tensor) -> Sequence[Tensor]:
    return without_single(rows, batch_size(network.shaped))


def _require_rows(raw: Tensor, count: int) -> None:
    if len(raw) != count:
        raise InputError(
            f"The model's output for {count} rows has shape {tuple(raw.shape)}. Its first axis "
            "must be the rows."
        )
    if not raw.isfinite().all():
        raise FedloomError("the model's scores hold NaN or infinity")


def _rescaling(theirs: Shaped, ours: Shaped) -> tuple[Array, Array]:
    (factor, shift), (our_factor, our_shift) = theirs.scaling, ours.scaling
    return factor / our_factor, (shift - our_shift) / our_factor


def joined(batches: Sequence[Any]) -> Any:
    """Rows that cannot be stacked come as a list."""
    first = batches[0]
    if isinstance(first, dict):
        return {key: joined([batch[key] for batch in batches]) for key in first}
    if isinstance(first, tuple | list) and not isinstance(first, PerRow):
        return list(map(joined, zip(*batches, strict=True)))
    if all(isinstance(x, Tensor) and x.shape[1:] == first.shape[1:] for x in batches):
        return torch.cat(list(batches))
    return PerRow(row for batch in batches for row in batch)
