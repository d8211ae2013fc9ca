"""A network against the best output that is the same for every row, by the training's own loss.

That output is fitted to the very rows that compare them, which favours it a little.
"""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedloom.methods import survival
from fedloom.methods.paired import GROUP, Paired
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import answer
from fedloom.models.torch.shaped import objective, scoring
from fedloom.models.torch.shaped.network import ShapedNetwork

Passes = list[tuple[Any, Any]]

_STEPS = 80
_MOST_VALUES, _LEAST_ROWS, _MOST_ROWS = 2**19, 32, 4096  # of the outputs that are compared


def leads(network: ShapedNetwork, examples: Examples) -> list[Paired | None]:
    """By the loss and, for a model that is sound but unsure of itself, by its mistakes."""
    order = torch.from_numpy(np.random.default_rng(0).permutation(len(examples)))
    is_survival, passes, values = network.shaped.task == "survival", [], 0
    batches = scoring.groups(network, order if is_survival else order[:_MOST_ROWS])
    with torch.no_grad(), closing(scoring.passes(network, examples, batches)) as every:
        for returned, targets in every:
            passes.append((returned, targets))
            values += answer(returned).numel()
            if (
                not is_survival
                and values > _MOST_VALUES
                and len(passes) * len(batches[0]) >= _LEAST_ROWS
            ):
                break
    if not is_survival:
        return [_by_loss(network, passes), _by_mistakes(network, passes)]
    # Every constant is as good as any other, and only the order of risks means anything.
    risks, true = _lined_up(network, passes)
    return [Paired.of(survival.leads(risks[:, 0].cpu().numpy(), *true.double().cpu().numpy().T))]


def _lined_up(network: ShapedNetwork, passes: Passes) -> tuple[Tensor, Tensor]:
    lined = (network.lined_up(answer(returned), targets) for returned, targets in passes)
    scores, true = map(torch.cat, zip(*lined, strict=True))
    return scores, true


def _by_loss(network: ShapedNetwork, passes: Passes) -> Paired | None:
    if network.own_loss and objective.ignores_targets(network.own_loss):
        return None
    try:
        everything = scoring.joined([targets for _, targets in passes])
        count = sum(len(answer(returned)) for returned, _ in passes)
        constant, parts = _fitted(network, passes[0][0], everything, count), []
        for returned, targets in passes:
            rows = len(answer(returned))
            lead = network.loss_of(constant(rows), targets) - network.loss_of(returned, targets)
            parts.append(lead.detach().expand(rows))
        found = torch.cat(parts).double().cpu().numpy()
        found = found[np.isfinite(found)]  # not that of a group with no event
        return Paired.of(found, np.full(len(found), 1 / GROUP if network.own_loss else 1))
    except Exception:  # outputs that differ in shape by row, or a loss that no constant can feed
        return None


def _by_mistakes(network: ShapedNetwork, passes: Passes) -> Paired | None:
    decides = network.shaped.task in ("multilabel", "segmentation")
    if not (decides and network.reads(*passes[0])):
        return None
    scores, true = _lined_up(network, passes)
    is_choice = scores.ndim == 3 and scores.shape[1] > 1
    said = scores.argmax(1) if is_choice else scores.view_as(true) > 0
    usual = true.nan_to_num().mode(0).values
    return Paired.of(((said == true).sum(1) - (usual == true).sum(1)).cpu().numpy() / len(usual))


def _fitted(
    network: ShapedNetwork, returned: Any, targets: Any, count: int
) -> Callable[[int], Any]:
    """Gives it for so many rows, in the form of `returned`."""
    rows, free = len(answer(returned)), list[Tensor]()

    def freed(values: Any) -> Callable[[int], Any]:
        if isinstance(values, Mapping):
            named = {key: freed(value) for key, value in values.items()}
            return lambda n: {key: make(n) for key, make in named.items()}
        if isinstance(values, tuple | list):
            parts, kind = [freed(value) for value in values], type(values)
            return lambda n: getattr(kind, "_make", kind)(make(n) for make in parts)
        if not (isinstance(values, Tensor) and values.is_floating_point() and values.ndim):
            return lambda n: values
        link, start = _link(values)
        free.append(own := start.mean(0, keepdim=True).requires_grad_())
        size = values.shape[1:]
        return lambda n: link(own).expand(n, *size).clone() if len(values) == rows else values

    constant = freed(returned)
    # Rprop finds each value's step by itself, whatever the targets' scale.
    optimizer = torch.optim.Rprop(free, lr=0.1, etas=(0.5, 1.3), step_sizes=(1e-9, 1e15))
    seen: list[float] = []
    for _ in range(_STEPS):
        loss = network.loss_of(constant(count), targets).mean()
        if not loss.isfinite():
            break
        if not seen or loss.item() < min(seen):
            best = [value.detach().clone() for value in free]
        seen.append(loss.item())
        optimizer.zero_grad()
        loss.backward(inputs=free)
        optimizer.step()
    if min(seen) < -1000 * (abs(seen[0]) + 1):
        raise ArithmeticError("the loss has no least value")
    for value, kept in zip(free, best, strict=True):
        value.data = kept
    return constant


def _link(values: Tensor) -> tuple[Callable[[Tensor], Tensor], Tensor]:
    """Keeps the constant to the range of these outputs: a loss may reward leaving it.

    Also returns the outputs as they would be before it.
    """
    for axis in (axis for axis in range(1, values.ndim) if values.shape[axis] > 1):
        if values.logsumexp(axis).abs().max() < 1e-3:
            return partial(torch.log_softmax, dim=axis), values
        if values.min() >= 0 and (values.sum(axis) - 1).abs().max() < 1e-3:
            return partial(torch.softmax, dim=axis), values.clamp_min(1e-9).log()
    if values.min() < 0:
        return lambda x: x, values
    if values.max() <= 1:
        return torch.sigmoid, values.logit(1e-6)
    return torch.exp, values.clamp_min(1e-6).log()
