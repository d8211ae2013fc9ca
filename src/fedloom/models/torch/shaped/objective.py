"""Lines a model's outputs up with targets that have a shape, and gives each task's loss."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fedloom.config import hooks
from fedloom.methods.tasks import VOID, Shaped, ShapedTask
from fedloom.models.torch.forms import OutputForm


def arranged(shaped: Shaped, raw: Tensor) -> Tensor | None:
    """As `methods.tasks` takes scores. None if the outputs' shape does not suit the task."""
    if shaped.task == "segmentation":
        axis = class_axis(shaped, raw)
        if axis is None:
            return (
                raw.reshape(len(raw), 1, -1) if shaped.classes == 2 and _is(raw, shaped) else None
            )
        found = raw.movedim(axis, 1)
        fits = _is(found[:, 0], shaped) and found.shape[1] >= shaped.classes
        return found.flatten(2) if fits else None
    is_flat = raw.ndim <= 2 and raw[0].numel() == shaped.outputs
    fits = shaped.task != "custom" and (is_flat or (shaped.task != "survival" and _is(raw, shaped)))
    return raw.reshape(len(raw), -1) if fits else None


def class_axis(shaped: Shaped, raw: Tensor) -> int | None:
    """Of a segmentation's outputs, at any size of image. None for one logit at each place."""
    axes = [axis for axis in range(1, raw.ndim) if raw.shape[axis] > 1]
    if len(axes) != len(_core(shaped.shape or ())) + 1:
        return None
    first, last = (_is(raw.select(axis, 0), shaped) for axis in (axes[0], axes[-1]))
    return axes[-1] if last and not first else axes[0]


def _core(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


def _is(values: Tensor, shaped: Shaped) -> bool:
    return _core(values.shape[1:]) == _core(shaped.shape or ())


def as_scores(values: Tensor, form: OutputForm) -> Tensor:
    """From arranged outputs."""
    values = values.float() if values.dtype.itemsize < 4 else values
    if values.ndim == 3:
        return form.to_scores(values)
    return form.to_scores(values[:, None])[:, 0]  # each is a logit of its own


def truth(shaped: Shaped, targets: Tensor, like: Tensor) -> Tensor:
    values = targets.reshape(len(targets), -1).to(like.dtype)
    if shaped.task != "segmentation":
        return values
    values = values / VOID if shaped.white else values
    return values.where((values >= 0) & (values < shaped.classes), math.nan)


def calling(loss: Callable[..., Any]) -> Callable[[Any, Any], Tensor]:
    """A loss of one argument is given only what the model returned."""
    count = 1 if ignores_targets(loss) else 2
    return lambda *arguments: torch.as_tensor(loss(*arguments[:count])).mean()


def ignores_targets(loss: Callable[..., Any]) -> bool:
    try:
        hooks.signature(loss).bind(None, None)
    except TypeError:
        return True
    except ValueError:  # compiled code has no signature
        pass
    return False


def _over_known(losses: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    def mean(scores: Tensor, true: Tensor) -> Tensor:
        known = ~true.isnan()
        return (losses(scores, true.nan_to_num()) * known).sum(1) / known.sum(1).clamp_min(1)

    return mean


def _log_loss(scores: Tensor, true: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(scores, true, reduction="none")


def _masks_loss(scores: Tensor, true: Tensor) -> Tensor:
    """Cross-entropy plus one less the soft Dice, without which a small object hardly counts."""
    if scores.shape[1] == 1:
        scores = functional.pad(scores, (0, 0, 1, 0))
    known, logs = ~true.isnan()[:, None], scores.log_softmax(1)
    wanted = true[:, None] == torch.arange(scores.shape[1], device=true.device)[:, None]
    entropy = -(logs * wanted).sum((1, 2)) / known.sum((1, 2)).clamp_min(1)
    said, wanted = (logs.exp() * known)[:, 1:], wanted[:, 1:]
    dice = (2 * (said * wanted).sum(2) + 1) / (said.sum(2) + wanted.sum(2) + 1)
    return entropy + 1 - dice.mean(1)


def _cox_loss(scores: Tensor, true: Tensor) -> Tensor:
    """Of the partial likelihood among these rows, with Breslow's rule for equal times."""
    risks, times = scores[:, 0], -true[:, 0]
    ordered, order = times.sort(stable=True)
    at_risk = risks[order].logcumsumexp(0)[torch.searchsorted(ordered, times, right=True) - 1]
    return true[:, 1] * (at_risk - risks)


# Row by row, from scores and truth.
LOSSES: dict[ShapedTask, Callable[[Tensor, Tensor], Tensor]] = {
    "multilabel": _over_known(_log_loss),
    "multioutput": _over_known(lambda scores, true: (scores - true).square() / 2),
    "segmentation": _masks_loss,
    "survival": _cox_loss,
}
