"""Tries a user's loss on made-up targets, to see if it wants the outputs that a task's figures do.

Under a Poisson loss, say, the best output is the target's logarithm, and an R² of it is nonsense.
"""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from fedloom.methods.tasks import VOID, Shaped
from fedloom.models.torch.forms import OutputForm
from fedloom.models.torch.network import answer
from fedloom.models.torch.shaped import objective

_SURE = 4.0  # a logit


@torch.no_grad()
def is_as_assumed(
    shaped: Shaped, form: OutputForm, loss: Callable[..., Tensor], returned: Any, targets: Tensor
) -> bool:
    """`returned` and `targets` are of a real batch, and give only their form."""
    raw = answer(returned)
    count = max(2, min(64, 2**16 // shaped.size)) if raw is returned else len(raw)
    shape = torch.Size((count, *raw.shape[1:]))
    # Where each arranged value lies among the outputs.
    places = torch.as_tensor(objective.arranged(shaped, torch.arange(shape.numel()).view(shape)))
    true, right, wrong, near = _made_up(shaped, places.shape[1], count)
    if form is not OutputForm.SCORES:
        right, *wrong = (
            form.from_scores(x if x.ndim == 3 else x[:, None]) for x in (right, -right)
        )
    order, true = places.flatten().argsort(), true.to(targets).view(count, *targets.shape[1:])

    def at(scores: Tensor) -> float:
        outputs = scores.flatten()[order].view(shape).to(raw)
        return loss(_with(returned, raw, outputs), true).item()

    try:
        with warnings.catch_warnings(action="ignore"):
            least = at(right)
            is_far_worse = all(least < other - 1e-4 * abs(other) for other in map(at, wrong))
            return is_far_worse and all(
                least <= other + 1e-6 * abs(other) for other in map(at, near)
            )
    except Exception:  # it may take only targets of some range
        return not shaped.guessed


def _with(returned: Any, old: Tensor, new: Tensor) -> Any:
    if isinstance(returned, Mapping):
        return {key: _with(value, old, new) for key, value in returned.items()}
    if isinstance(returned, tuple | list):
        kind = type(returned)
        return getattr(kind, "_make", kind)(_with(value, old, new) for value in returned)
    return new if returned is old else returned


def _made_up(
    shaped: Shaped, width: int, count: int
) -> tuple[Tensor, Tensor, list[Tensor], list[Tensor]]:
    """Targets, the scores that are right for them, some that are far off, and some just beside."""
    noise = torch.randn(count, shaped.size, generator=torch.Generator().manual_seed(0))
    if shaped.task == "survival":
        times, events = (2 * noise[:, :1]).exp(), noise[:, 1:] < 1
        return torch.hstack([times, events]), -times.log(), [times.log()], []
    if shaped.task == "multioutput":
        spread = torch.tensor(shaped.deviations or 1.0)
        true, step = (
            noise * spread + torch.tensor(shaped.means or 0.0),
            noise.flip(0) * spread / 100,
        )
        return (
            true,
            true,
            [true + 3 * spread, true - 3 * spread, true / 3],
            [true + step, true - step],
        )
    true = (noise.abs() * 1e4).floor() % max(shaped.classes, 2)
    is_choice = shaped.task == "segmentation" and width > 1
    flags = (true[:, None] == torch.arange(width)[:, None]).float() if is_choice else true
    right = _SURE * (2 * flags - 1)
    # A softmax does not mind a shift, and logits of their own do.
    shifted = [] if is_choice else [right + 2 * _SURE, right - 2 * _SURE]
    return true * (VOID if shaped.white else 1), right, [-right, flags, *shifted], []
