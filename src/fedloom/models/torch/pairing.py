"""Calls the user's loss and metrics so that each row's output meets that row's target.

PyTorch broadcasts shapes (n, 1) and (n,) to (n, n), which pairs every output with every target.
A model trained so learns only the mean, and nothing fails.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from fedloom.errors import InputError
from fedloom.models.torch.forms import OutputForm

Measure = Callable[[Tensor, Tensor], Any]
Values = dict[str, float]

_ROWS = 301


@dataclass(frozen=True)
class Predictions:
    outputs: Tensor  # as the model gives them
    targets: Tensor
    predicted: Tensor  # as the targets are

    @classmethod
    def made_up(cls, like: Tensor, form: OutputForm, classes: int) -> Self:
        """Outputs like the model's, and targets that they mostly fit. The same at every site."""
        generator = torch.Generator().manual_seed(0)
        size = (2, _ROWS, math.prod(like.shape[1:]))
        scores, noise = (2 * torch.randn(size, generator=generator)).to(like)
        outputs = form.from_scores(scores).reshape(_ROWS, *like.shape[1:])
        return cls(outputs, answers(scores + noise, classes), answers(scores, classes))

    def subset(self, chosen: Tensor) -> Self:
        return type(self)(self.outputs[chosen], self.targets[chosen], self.predicted[chosen])


def answers(scores: Tensor, classes: int) -> Tensor:
    if scores.shape[1] > 1:
        return scores.argmax(1)
    return (scores[:, 0] > 0).long() if classes else scores[:, 0]


def _one_value(loss: Tensor) -> Values:
    return {"loss": loss.mean().item()}


def paired(
    function: Measure, rows: Predictions, key: str, values: Callable[[Any], Values] = _one_value
) -> Measure:
    """The function itself or, if it needs that, one that gives it targets shaped like the outputs.

    A value that stays the same when the targets are shuffled has not paired them with the outputs.
    """

    def alike(outputs: Tensor, targets: Tensor) -> Any:
        return function(outputs, targets.to(outputs.dtype).reshape(outputs.shape))

    def sensitive(measure: Measure) -> set[str]:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            first, second = (
                values(measure(rows.outputs, targets))
                for targets in (rows.targets, rows.targets.flip(0))
            )
        return {name for name in first if abs(first[name] - second[name]) > 1e-4 * abs(first[name])}

    try:
        reshaped = sensitive(alike)
    except Exception:
        return function
    try:
        given = sensitive(function)
    except Exception:
        return alike
    if not (reshaped <= given or given <= reshaped):
        raise _crossed(f"training.{key}, for '{min(reshaped - given)}',")
    return function if reshaped <= given else alike


@contextmanager
def refusing_broadcasts(key: str, model: nn.Module) -> Iterator[None]:
    """Watches all arithmetic outside the model's own."""
    watch = _Watch(key)
    with (
        model.register_forward_pre_hook(watch.pause),
        model.register_forward_hook(watch.resume),
        watch,
    ):
        yield


class _Watch(TorchFunctionMode):
    def __init__(self, key: str) -> None:
        super().__init__()
        self._key, self._paused = key, False

    def pause(self, *_: Any) -> None:
        self._paused = True

    def resume(self, *_: Any) -> None:
        self._paused = False

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        pair = [value for value in args[:2] if isinstance(value, Tensor)]
        # A ranking loss compares outputs with outputs, and targets with targets, on purpose.
        if not self._paused and sum(value.requires_grad for value in pair) == len(pair) - 1 == 1:
            short, long = sorted((tuple(value.shape) for value in pair), key=len)
            crossing = math.prod(short[:1]) > 1 and long == (short[0], 1, *short[1:])
            square = isinstance(result, Tensor) and result.shape == (*short[:1], *short)
            if crossing and (square or getattr(func, "__name__", "").endswith("_loss")):
                raise _crossed(f"training.{self._key}", short[1:])
        return result


def _crossed(who: str, rest: tuple[int, ...] = ()) -> InputError:
    long, short = (str(shape).replace("'", "") for shape in (("n", 1, *rest), ("n", *rest)))
    return InputError(
        f"{who} joins shapes {long} and {short}, which pairs each row's output with every row's "
        "target. Use outputs[:, 0] throughout."
    )
