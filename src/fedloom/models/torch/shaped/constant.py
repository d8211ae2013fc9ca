"""A network against the best output that is the same for every row, by the training's own loss.

That output is fitted to the very rows that compare them, which favours it a little.
"""

from collections.abc import Callable, Mapping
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
_MOST_VALUES, _ROWS = 2**19, (16, 4096)  # of the targets that are compared


def leads(network: ShapedNetwork, examples: Examples) -> list[Paired | None]:
    """By the loss and, for a model that is sound but unsure of itself, by its mistakes."""
    if network.shaped.task == "survival":
        # Every constant is as good as any other, and only the order of risks means anything.
        targets = examples.pairs(torch.arange(len(examples)))[1].double().numpy()
        risks = scoring.predictions(network, examples).ravel()
        return [Paired.of(survival.leads(risks, *targets.T))]
    count = int(np.clip(_MOST_VALUES // max(network.shaped.size, 1), *_ROWS))
    examples = examples.subset(np.random.default_rng(0).permutation(len(examples)) < count)
    with torch.no_grad():
        passes = list(scoring.passes(network, examples, scoring.groups(network, len(examples))))
    return [_by_loss(network, examples, passes), _by_mistakes(network, passes)]


def _by_loss(network: ShapedNetwork, examples: Examples, passes: Passes) -> Paired | None:
    if network.own_loss and objective.ignores_targets(network.own_loss):
        return None
    try:
        everything = network.taking(examples.pairs(torch.arange(len(examples)))[1])
        constant, parts = _fitted(network, passes[0][0], everything, len(examples)), []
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
    lined = (network.lined_up(answer(returned), targets) for returned, targets in passes)
    scores, true = map(torch.cat, zip(*lined, strict=True))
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
