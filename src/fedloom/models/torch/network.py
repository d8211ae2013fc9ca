"""A torch module seen as fedloom needs it: one vector of weights, scores, and a loss."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from fedloom.data.schema import Target
from fedloom.errors import InputError
from fedloom.exchange import messages
from fedloom.models.torch.building import Dense
from fedloom.models.torch.examples import Examples, moved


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
        own_loss: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        self.device = pick_device(device, module)
        self.module = (module.double() if precision == "float64" else module).to(self.device)
        self.task, self.outputs, self.own_loss = target.task, target.outputs, own_loss
        self.precision = precision
        self.parameters: list[Tensor] = [p for p in module.parameters() if p.requires_grad]
        self.dtype = next(p.dtype for p in module.parameters() if p.is_floating_point())
        trained, changing, _ = self.tensors()  # a site's evidence needs weights that saw no label
        self.as_built = {n: t.data.to("cpu", copy=True) for n, t in (trained | changing).items()}

    @cached_property
    def layout(self) -> messages.Layout:
        def described(tensors: Mapping[str, Tensor]) -> tuple[messages.TensorShape, ...]:
            return tuple(
                messages.TensorShape(name=n, shape=tuple(t.shape)) for n, t in tensors.items()
            )

        parameters, buffers, frozen = self.tensors()
        return messages.Layout(
            parameters=described(parameters),
            buffers=described(buffers),
            dtype=self.precision,
            frozen=frozen_hash(frozen),
        )

    def require_layout(self, expected: messages.Layout, whose: str) -> None:
        if difference := self.layout.difference(expected):
            raise InputError(f"The model built here differs from {whose}: {difference}.")

    def tensors(self) -> tuple[dict[str, Tensor], dict[str, Tensor], dict[str, Tensor]]:
        """What is trained, the buffers that training may change, and the rest. Tied ones once."""
        parameters: dict[str, Tensor] = dict(self.module.named_parameters())
        stored = self.module.state_dict(keep_vars=True)
        buffers = {name: tensor for name, tensor in self.module.named_buffers() if name in stored}
        trained = {name: tensor for name, tensor in parameters.items() if tensor.requires_grad}
        changing = {name: tensor for name, tensor in buffers.items() if _is_statistic(tensor)}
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

    def raw(self, inputs: Any) -> Tensor:
        """What the module returns. A mapping goes in as keywords, as transformers expects."""
        batch = moved(inputs, self.device, self.dtype)
        returned = self.module(**batch) if isinstance(batch, dict) else self.module(batch)
        outputs = getattr(returned, "logits", returned)
        if not isinstance(outputs, Tensor):
            raise InputError(f"The model returned {type(outputs).__name__}, not a tensor.")
        return outputs

    def scores(self, inputs: Any) -> Tensor:
        return self.as_scores(self.raw(inputs))

    def as_scores(self, raw: Tensor) -> Tensor:
        """One row per example and `outputs` columns, in at least single precision."""
        scores = raw[:, None] if raw.ndim == 1 else raw
        if scores.dtype.itemsize < 4:
            scores = scores.float()
        if scores.shape[1:] == (self.outputs,):
            return scores
        if scores.shape[1:] == (2,) and self.task == "classification" and self.outputs == 1:
            return scores[:, 1:] - scores[:, :1]
        raise InputError(
            f"The model's output for one row has shape {tuple(raw.shape[1:])}, "
            f"but this label needs {self.outputs} value(s)."
        )

    def losses(self, scores: Tensor, targets: Tensor) -> Tensor:
        targets = targets.to(scores)
        if self.task == "regression":
            return 0.5 * (scores - targets).square()[:, 0]
        if self.outputs > 1:
            return functional.cross_entropy(scores, targets, reduction="none")
        return functional.binary_cross_entropy_with_logits(scores, targets, reduction="none")[:, 0]

    def loss(self, examples: Examples, rows: Tensor) -> Tensor:
        """The mean over `rows` of what training minimises."""
        raw = self.raw(examples.inputs(rows))
        if self.own_loss is not None:
            return self.own_loss(raw, moved(examples.plain_targets[rows], self.device, raw.dtype))
        losses = self.losses(self.as_scores(raw), examples.targets(rows))
        if examples.weights is not None:
            losses = losses * examples.weights[rows].to(losses)
        return losses.mean()

    def _pairs(self, vector: NDArray[Any]) -> list[tuple[Tensor, Tensor]]:
        # By name each time: a user's loop may have put new tensors in place of the old.
        tensors = dict(self.module.named_parameters()) | dict(self.module.named_buffers())
        views = self.layout.split(vector)
        return [(tensors[name], torch.from_numpy(view)) for name, view in views.items()]


def frozen_hash(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        flat = tensors[name].detach().cpu().contiguous().reshape(-1)
        digest.update(flat.view(torch.uint8).numpy().data)
    return digest.hexdigest() if tensors else ""


def _is_statistic(buffer: Tensor) -> bool:
    """Running statistics and counters are. Index tables and masks of -inf are not."""
    if buffer.is_floating_point():
        return bool(buffer.isfinite().all())
    return buffer.ndim == 0 and buffer.dtype != torch.bool
