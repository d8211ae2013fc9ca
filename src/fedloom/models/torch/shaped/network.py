"""A network whose target has a shape."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fedloom.data.schema import Target
from fedloom.errors import InputError
from fedloom.methods.tasks import Shaped
from fedloom.models.torch import forms
from fedloom.models.torch.examples import Examples, PerRow, moved
from fedloom.models.torch.forms import OutputForm
from fedloom.models.torch.network import Network, answer
from fedloom.models.torch.shaped import meaning, objective


class ShapedNetwork(Network):
    def __init__(self, module: nn.Module, target: Target, **settings: Any) -> None:
        super().__init__(module, target, **settings)
        self.shaped: Shaped = target.shaped or Shaped(task="custom")
        self._own = self.own_loss and objective.calling(self.own_loss)
        self._is_read: bool | None = None

    def forward(self, examples: Examples, rows: Tensor) -> tuple[Any, Any]:
        """What the model returns for these rows, and their targets."""
        inputs, targets = examples.pairs(rows)
        found = moved(targets, self.device, self.dtype)
        return self._returned(inputs), PerRow(found) if isinstance(targets, PerRow) else found

    def loss(self, examples: Examples, rows: Tensor) -> Tensor:
        loss = self.loss_of(*self.forward(examples, rows)).mean()
        # As the sum, each of many labels is learnt as quickly as it would be alone.
        is_vector = (
            self.shaped.task in ("multilabel", "multioutput") and len(self.shaped.shape or ()) == 1
        )
        return loss * self.shaped.size if is_vector and not self._own else loss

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

    def reads(self, returned: Any, targets: Any) -> bool:
        """Whether the outputs mean what the task takes them to. A task that is named must."""
        if self._is_read is None:
            raw = answer(returned)
            self._is_read = objective.arranged(self.shaped, raw) is not None
            if not self.shaped.guessed:
                self.as_scores(raw)
            if self._is_read and self._own:
                self._is_read = meaning.is_as_assumed(
                    self.shaped, self.form, self._own, returned, targets
                )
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


def for_target(module: nn.Module, target: Target, **settings: Any) -> Network:
    return (ShapedNetwork if target.shaped else Network)(module, target, **settings)
