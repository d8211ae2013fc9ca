"""A torch module seen as fedloom needs it: one vector of weights, scores, and a loss."""

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from fedloom.config import hooks
from fedloom.data.schema import Target
from fedloom.errors import InputError
from fedloom.exchange.messages import Layout, TensorShape
from fedloom.models.torch import forms, pairing, staying
from fedloom.models.torch.building import Dense
from fedloom.models.torch.examples import Examples, moved
from fedloom.models.torch.forms import OutputForm
from fedloom.models.torch.tensors import as_real, frozen_hash


def pick_device(setting: str, module: nn.Module) -> torch.device:
    if setting == "auto":
        # Small built-in models spend more on a GPU's launch times than they gain.
        small = isinstance(module, Dense) and sum(p.numel() for p in module.parameters()) < 10**6
        setting = "cuda" if not small and torch.cuda.is_available() else "cpu"
    elif setting != "cpu" and not getattr(torch, setting.partition(":")[0]).is_available():
        raise InputError(f"device is {setting}, but this machine has none.")
    return torch.device(setting)


class Network:
    def __init__(
        self,
        module: nn.Module,
        target: Target,
        *,
        precision: str = "float32",
        device: str = "cpu",
        own_loss: Callable[[Any, Tensor], Tensor] | None = None,
        like: Layout | None = None,
        local: Sequence[str] = (),
    ) -> None:
        """`like` says which buffers travel, where that was settled before."""
        self.device = pick_device(device, module)
        self.module = (module.double() if precision == "float64" else module).to(self.device)
        self.task, self.outputs, self.classes = target.task, target.outputs, len(target.classes)
        self.precision, self.own_loss, self.shaped = precision, own_loss, target.shaped
        self.parameters: list[Tensor] = [p for p in module.parameters() if p.requires_grad]
        self.dtype = next(
            t.dtype for t in map(as_real, module.parameters()) if t.is_floating_point()
        )
        # By whether the module is training, since some add a softmax only when they are not.
        self.forms = (
            dict.fromkeys((True, False), OutputForm.SCORES) if type(module) is Dense else {}
        )
        self.returns_several = False
        self._paired_losses: dict[bool, pairing.Measure] = {}
        self._statistics = {
            name for name, buffer in module.named_buffers() if _is_statistic(buffer)
        }
        if like is not None:
            self._statistics &= {buffer.name for buffer in like.buffers}
        trained, changing, _ = self.tensors()  # a site's evidence needs weights that saw no label
        self.as_built = {n: t.data.to("cpu", copy=True) for n, t in (trained | changing).items()}
        self.local = staying.names(module, local, [*trained, *changing]) if local else set()

    @cached_property
    def stays(self) -> NDArray[np.bool_]:
        """Which values of its vector are those of local layers."""
        found = np.zeros(self.layout.length, bool)
        for name, view in self.layout.split(found).items():
            view[...] = name in self.local
        return found

    @cached_property
    def layout(self) -> Layout:
        def described(tensors: Mapping[str, Tensor]) -> tuple[TensorShape, ...]:
            return tuple(TensorShape(name=n, shape=as_real(t).shape) for n, t in tensors.items())

        parameters, buffers, frozen = self.tensors()
        return Layout(
            parameters=described(parameters),
            buffers=described(buffers),
            dtype=self.precision,
            frozen=frozen_hash(frozen),
        )

    def require_layout(self, expected: Layout, whose: str) -> None:
        if difference := self.layout.difference(expected):
            raise InputError(f"The model built here differs from {whose}: {difference}.")

    def tensors(self) -> tuple[dict[str, Tensor], dict[str, Tensor], dict[str, Tensor]]:
        """What is trained, the buffers that training may change, and the rest. Tied ones once."""
        parameters: dict[str, Tensor] = dict(self.module.named_parameters())
        stored = self.module.state_dict(keep_vars=True)
        buffers = {name: tensor for name, tensor in self.module.named_buffers() if name in stored}
        trained = {name: tensor for name, tensor in parameters.items() if tensor.requires_grad}
        changing = {name: tensor for name, tensor in buffers.items() if name in self._statistics}
        travelling = trained.keys() | changing.keys()
        frozen = {name: t for name, t in (parameters | buffers).items() if name not in travelling}
        return trained, changing, frozen

    @torch.no_grad()
    def vector(self) -> NDArray[Any]:
        vector = np.empty(self.layout.length, self.precision)
        for tensor, view in self._pairs(vector):
            view.copy_(tensor)
        return vector

    @torch.no_grad()
    def load(self, vector: NDArray[Any]) -> None:
        for tensor, view in self._pairs(vector):
            tensor.copy_(view if tensor.is_floating_point() else view.round())

    @property
    def form(self) -> OutputForm:
        """Known once the module has run in its present mode."""
        return self.forms[self.module.training]

    def raw(self, inputs: Any) -> Tensor:
        """The tensor that the module answers with."""
        return answer(self._returned(inputs))

    def scores(self, inputs: Any) -> Tensor:
        return self.as_scores(self.raw(inputs))

    def as_scores(self, raw: Tensor) -> Tensor:
        """One row per example and `outputs` columns, in at least single precision."""
        columns = raw.reshape(len(raw), -1)
        two_logits = columns.shape[1] == self.classes == 2
        if columns.shape[1] != self.outputs and not two_logits:
            raise InputError(
                f"The model's output for one row has shape {tuple(raw.shape[1:])}, "
                f"but this label needs {self.outputs} value(s). For other outputs, set task: "
                "custom and training.loss."
            )
        scores = self.form.to_scores(columns.float() if raw.dtype.itemsize < 4 else columns)
        return scores[:, 1:] - scores[:, :1] if two_logits else scores

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        targets = targets.to(scores)
        if self.task == "regression":
            return 0.5 * (scores - targets).square()[:, 0]
        if self.outputs > 1:
            return functional.cross_entropy(scores, targets, reduction="none")
        return functional.binary_cross_entropy_with_logits(scores, targets, reduction="none")[:, 0]

    def loss(self, examples: Examples, rows: Tensor) -> Tensor:
        """The mean over `rows` of what training minimises."""
        returned = self._returned(examples.inputs(rows))
        if self.own_loss is not None:
            return self.own_loss_of(returned, examples.plain_targets[rows])
        losses = self.losses(self.as_scores(answer(returned)), examples.targets(rows))
        if examples.weights is not None:
            losses = losses * examples.weights[rows].to(losses)
        return losses.mean()

    def own_loss_of(self, returned: Any, targets: Tensor) -> Tensor:
        raw, mode = answer(returned), self.module.training
        if mode not in self._paired_losses and self.own_loss is not None:
            self._paired_losses[mode] = self.own_loss
            if not self.returns_several:
                self._paired_losses[mode] = pairing.paired(self.own_loss, self.made_up(raw), "loss")
        loss = self._paired_losses[mode](returned, moved(targets, self.device, raw.dtype))
        return torch.as_tensor(loss).mean()

    def made_up(self, raw: Tensor) -> pairing.Predictions:
        self.as_scores(raw)  # the shape must suit the label
        return pairing.Predictions.made_up(raw, self.form, self.classes)

    def gradients(self, loss: Tensor) -> list[Tensor | None]:
        """None for a parameter that the batch did not reach."""
        loss.backward()  # checkpointing allows no autograd.grad
        found = [parameter.grad for parameter in self.parameters]
        for parameter in self.parameters:
            parameter.grad = None
        return found

    def _returned(self, inputs: Any) -> Any:
        batch, mode = moved(inputs, self.device, self.dtype), self.module.training
        returned = self._called(batch)
        if mode not in self.forms:
            self.returns_several |= not isinstance(returned, Tensor)
            self.forms[mode] = self._form_of(
                answer(returned), lambda: answer(self._called(copy.deepcopy(batch)))
            )
        return returned

    def _form_of(self, outputs: Tensor, again: Callable[[], Tensor]) -> OutputForm:
        return forms.form_of(outputs, again, self.module, self.task)

    def _called(self, batch: Any) -> Any:
        """A mapping goes in as keywords and a sequence as arguments, if `forward` takes them so."""
        if isinstance(batch, dict) and self._takes(**batch):
            returned = self.module(**batch)
        elif type(batch) is list and len(batch) > 1 and self._takes(*batch):
            returned = self.module(*batch)
        else:
            returned = self.module(batch)
        return getattr(returned, "logits", returned)

    def _takes(self, /, *arguments: Any, **keywords: Any) -> bool:
        try:
            hooks.signature(self.module.forward).bind(*arguments, **keywords)
        except TypeError:
            return False
        except ValueError:  # compiled code has no signature
            return bool(keywords)
        return True

    def _pairs(self, vector: NDArray[Any]) -> list[tuple[Tensor, Tensor]]:
        # By name each time: a user's loop may have put new tensors in place of the old.
        tensors = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        views = self.layout.split(vector)
        return [(as_real(tensors[name]), torch.from_numpy(view)) for name, view in views.items()]


def answer(returned: Any) -> Tensor:
    """Of several outputs, `logits` or else the first that is more than one number, as a loss is."""
    if isinstance(returned, Tensor) and not returned.is_complex():
        return returned if returned.ndim else returned[None]
    if isinstance(returned, Mapping) and returned:
        return answer(returned.get("logits", list(returned.values())))
    if isinstance(returned, tuple | list) and returned:
        return answer(next((x for x in returned if getattr(x, "ndim", 1)), returned[0]))
    kind = "complex numbers" if isinstance(returned, Tensor) else type(returned).__name__
    raise InputError(f"The model returned {kind}, not a tensor of scores.")


def _is_statistic(buffer: Tensor) -> bool:
    """Running statistics, counters and flags are. Index tables and masks of -inf are not."""
    if buffer.layout != torch.strided:
        return False
    if as_real(buffer).is_floating_point():
        return bool(buffer.isfinite().all())
    return buffer.numel() == 1
