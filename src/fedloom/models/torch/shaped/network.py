"""A network whose target has a shape."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedloom.data.schema import Target
from fedloom.errors import InputError
from fedloom.methods.tasks import VOID, Shaped
from fedloom.models.torch import forms
from fedloom.models.torch.examples import Examples, PerRow, moved
from fedloom.models.torch.forms import OutputForm
from fedloom.models.torch.network import Network, answer
from fedloom.models.torch.shaped import objective

_SURE = 4.0  # a logit


class ShapedNetwork(Network):
    def __init__(self, module: nn.Module, target: Target, **settings: Any) -> None:
        super().__init__(module, target, **settings)
        self.shaped: Shaped = target.shaped or Shaped(task="custom")
        self._own = self.own_loss and objective.calling(self.own_loss)
        self._is_read: bool | None = None

    def forward(self, examples: Examples, rows: Tensor) -> tuple[Any, Any]:
        """What the model returns for these rows, and their targets."""
        inputs, targets = examples.pairs(rows)
        returned = self._returned(inputs)
        return returned, self.taking(targets)

    def taking(self, targets: Any) -> Any:
        found = moved(targets, self.device, self.dtype)
        return PerRow(found) if isinstance(targets, PerRow) else found

    def loss(self, examples: Examples, rows: Tensor) -> Tensor:
        return self.loss_of(*self.forward(examples, rows)).mean()

    def loss_of(self, returned: Any, targets: Any) -> Tensor:
        """Of each row or, by the user's loss, their mean."""
        if self._own:
            return self._own(returned, targets)
        return objective.LOSSES[self.shaped.task](*self.lined_up(answer(returned), targets))

    def lined_up(self, raw: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.as_scores(raw)
        return scores, objective.truth(self.shaped, targets, scores)

    def as_scores(self, raw: Tensor) -> Tensor:
        if (values := objective.arranged(self.shaped, raw)) is None:
            shape, classes = self.shaped.shape or (), self.shaped.outputs
            need = {"segmentation": (classes, *shape), "survival": (1,)}.get(
                self.shaped.task, shape
            )
            raise InputError(
                f"The model's output for one row has shape {tuple(raw.shape[1:])}, but these "
                f"targets need {need}. For other outputs, set task: custom and training.loss."
            )
        return objective.as_scores(values, self.form)

    def reads(self, raw: Tensor, targets: Any) -> bool:
        """Whether the outputs mean what the task takes them to. A task that is named must."""
        if self._is_read is None:
            fits = not self.shaped.guessed or objective.arranged(self.shaped, raw) is not None
            self._is_read = fits and self._suits_loss(raw, targets)
        if not (self._is_read or self.shaped.guessed):
            raise InputError(
                f"training.loss is not least at the outputs that task: {self.shaped.task} "
                "takes for right: logits or probabilities, or a risk that is higher for an earlier "
                "event. Its figures would be wrong. For other outputs, set task: custom."
            )
        return self._is_read

    def predicted(self, raw: Tensor) -> Tensor:
        """Probabilities, or values in their units. Where the task is a guess, the outputs."""
        raw = raw.float() if raw.dtype.itemsize < 4 else raw
        if self.shaped.guessed or self.form is OutputForm.PROBABILITIES:
            return raw
        if self.shaped.task == "segmentation":
            axis = objective.class_axis(self.shaped, raw)
            return raw.sigmoid() if axis is None else raw.softmax(axis)
        if self.shaped.task == "multilabel":
            return self.as_scores(raw).sigmoid()
        factor, shift = map(torch.from_numpy, self.shaped.scaling)
        values = raw.cpu() * factor + shift if self.shaped.standardised else raw
        return values.view(len(raw), *self.shaped.shape or ()) if self._is_flat(raw) else values

    def _is_flat(self, raw: Tensor) -> bool:
        return self.shaped.task == "multioutput" and raw[0].numel() == self.shaped.size

    def _form_of(self, outputs: Tensor, again: Callable[[], Tensor]) -> OutputForm:
        if self.shaped.task in ("multilabel", "segmentation"):
            return forms.form_of(outputs, again, self.module, "classification")
        if self.shaped.standardised:
            return forms.form_of(outputs, again, self.module, "regression")
        return OutputForm.SCORES

    @torch.no_grad()
    def _suits_loss(self, raw: Tensor, targets: Tensor) -> bool:
        """Tried on made-up targets, so that every site finds the same."""
        scores, count = self.as_scores(raw), max(2, min(64, 2**16 // self.shaped.size))
        if self._own is None or self.returns_several:
            return True
        true, right, wrong = _made_up(self.shaped, scores.shape[1], count)
        made = true.to(targets).view(count, *targets.shape[1:])
        # Where each arranged value lies among the outputs.
        shape = (count, *raw.shape[1:])
        places = objective.arranged(self.shaped, torch.arange(np.prod(shape)).view(shape))
        order = torch.as_tensor(places).flatten().argsort()
        if self.form is not OutputForm.SCORES:
            right, wrong = (_as_form(x, self.form) for x in (right, wrong[0]))
            wrong = [wrong]
        outputs = (x.flatten()[order].view(shape).to(raw) for x in (right, *wrong))
        try:
            with warnings.catch_warnings(action="ignore"):
                least, *others = (self._own(x, made).item() for x in outputs)
        except Exception:  # it may take only targets of some range
            return not self.shaped.guessed
        return all(least < other - 1e-4 * abs(other) for other in others)


def for_target(module: nn.Module, target: Target, **settings: Any) -> Network:
    return (ShapedNetwork if target.shaped else Network)(module, target, **settings)


def _as_form(scores: Tensor, form: OutputForm) -> Tensor:
    return form.from_scores(scores if scores.ndim == 3 else scores[:, None])


def _made_up(shaped: Shaped, width: int, count: int) -> tuple[Tensor, Tensor, Any]:
    """Targets, the scores that are right for them, and some that are not."""
    noise = torch.randn(count, shaped.size, generator=torch.Generator().manual_seed(0))
    if shaped.task == "survival":
        times, events = (2 * noise[:, :1]).exp(), noise[:, 1:] < 1
        return torch.hstack([times, events]), -times.log(), [times.log()]
    if shaped.task == "multioutput":
        spread = torch.tensor(shaped.deviations or 1.0)
        true = (noise * spread + torch.tensor(shaped.means or 0.0)).round(decimals=6)
        return true, true, [true + 3 * spread, true - 3 * spread, true / 3]
    true = (noise.abs() * 1e4).floor() % max(shaped.classes, 2)
    if shaped.task == "multilabel":
        flags = true
    else:
        flags = true[:, None] if width == 1 else true[:, None] == torch.arange(width)[:, None]
    right = _SURE * (2.0 * flags - 1)
    # A softmax does not mind a shift, and logits of their own do.
    shifted = [right + 2 * _SURE, right - 2 * _SURE] if flags.dtype != torch.bool else []
    return true * (VOID if shaped.white else 1), right, [-right, flags.float(), *shifted]
