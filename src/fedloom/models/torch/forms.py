"""Finds out whether a model's outputs are raw scores, or already probabilities.

Its code cannot be read for that, but its range can: raw scores take either sign and any size
once the weights are shaken, and probabilities stay between 0 and 1.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from enum import Enum

import torch
from torch import Tensor, nn

from fedloom.errors import InputError
from fedloom.models.torch.tensors import copies, replaced

_NOISE = (3.0, 30.0, 0.3, 0.03)  # deep networks overflow under the larger ones
_DRAWS = 64
_ENOUGH_FOR_PROBABILITIES = 8
_ENOUGH_FOR_ONE_SIGN = 24
_LARGE = 10**6  # values in a tensor that is left alone, to save time
_LEAST = 1e-7  # probability that single precision tells from 0 and from 1


class OutputForm(Enum):
    SCORES = "scores"  # and the logarithms of a softmax, which are scores too
    PROBABILITIES = "probabilities"
    LOG_PROBABILITY = "log-probability"

    def to_scores(self, outputs: Tensor) -> Tensor:
        if self is OutputForm.SCORES:
            return outputs
        probabilities = outputs if self is OutputForm.PROBABILITIES else outputs.exp()
        if outputs.shape[1] == 1:
            return probabilities.logit(_LEAST)
        return probabilities.clamp_min(torch.finfo(outputs.dtype).tiny).log()

    def from_scores(self, scores: Tensor) -> Tensor:
        if self is OutputForm.SCORES:
            return scores
        probabilities = scores.sigmoid() if scores.shape[1] == 1 else scores.softmax(1)
        return probabilities if self is OutputForm.PROBABILITIES else probabilities.log()


@torch.no_grad()
def form_of(
    outputs: Tensor, again: Callable[[], Tensor], module: nn.Module, task: str
) -> OutputForm:
    """`again` runs the module once more on the batch that gave `outputs`."""
    several = math.prod(outputs.shape[1:]) > 1
    low, high, draws = math.inf, -math.inf, 0
    for values in itertools.chain([outputs], _shaken(again, module)):
        finite = values[values.isfinite()]
        if not len(finite):
            continue
        low, high, draws = min(low, finite.min().item()), max(high, finite.max().item()), draws + 1
        if task == "regression":
            if low < -1 and high > 1:
                return OutputForm.SCORES
        elif low >= 0 and high <= 1.01:  # 16-bit sums of probabilities may pass 1
            if draws > _ENOUGH_FOR_PROBABILITIES:
                return OutputForm.PROBABILITIES
        elif several or low < 0 < high:
            return OutputForm.SCORES
    if draws < _ENOUGH_FOR_ONE_SIGN:
        return OutputForm.SCORES
    if task == "classification" and high <= 0:
        return OutputForm.LOG_PROBABILITY
    need = (
        "the label is standardised for it, and so lies on both sides of 0 and beyond ±1"
        if task == "regression"
        else "a score under 0 is how it would answer with the first class"
    )
    raise InputError(
        f"The model's output stays between {low:.3g} and {high:.3g} whatever its weights, but "
        f"{need}. Take away its last activation, such as a ReLU."
    )


def _shaken(again: Callable[[], Tensor], module: nn.Module) -> Iterator[Tensor]:
    """Outputs under random weights. The module and torch's generator are left as they were."""
    generator = torch.Generator().manual_seed(0)
    weights = [p for p in module.parameters() if p.numel() < _LARGE and p.is_floating_point()]
    weights += [p for p in module.parameters() if p.is_complex()]
    for size in itertools.islice(itertools.cycle(_NOISE), _DRAWS):
        noisy = [(p, p + size * torch.randn(p.shape, generator=generator).to(p)) for p in weights]
        try:
            with replaced(noisy + copies(module.buffers())), torch.random.fork_rng(devices=[]):
                outputs = again()
        except RuntimeError, ValueError, IndexError:  # such as a matrix with no inverse
            continue
        yield outputs
