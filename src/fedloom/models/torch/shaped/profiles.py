"""Turns targets that have a shape into groups of rows, whose means show if a site's are sound."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fedloom.methods import survival
from fedloom.methods.metrics import Array
from fedloom.methods.weighting import profiling
from fedloom.methods.weighting.sketch import signs
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.shaped import objective, scoring
from fedloom.models.torch.shaped.network import ShapedNetwork

_MOST_IMAGES, _MOST_VALUES = 512, 2**25
_MOST_ROWS = 4096


def profile(
    network: ShapedNetwork,
    examples: Examples,
    views: Callable[[Array], Array],
    rng: np.random.Generator,
    seed: int,
) -> dict[str, Array]:
    """Empty where fedloom cannot tell what sound targets would look like."""
    shaped, order = network.shaped, torch.from_numpy(rng.permutation(len(examples)))
    with torch.no_grad():
        returned, targets = network.forward(examples, order[:2])
    if not network.reads(returned, targets):
        return {}
    if shaped.task == "segmentation":
        count = int(np.clip(_MOST_VALUES // shaped.size, 64, _MOST_IMAGES))
        return _of_masks(network, examples, order[:count], rng, seed)
    if not shaped.means:
        return {}
    rows = order[:_MOST_ROWS]
    batches = rows.split(scoring.batch_size(shaped))
    values = np.vstack([examples.pairs(x)[1].reshape(len(x), -1).double().numpy() for x in batches])
    if shaped.task == "survival":
        inputs, classes = survival.as_classes(views(rows.numpy()), *values.T)
        return profiling.profile(classes, lambda at: inputs[at], rng, regression=False)
    scaled = values if shaped.standardised else (values - shaped.means) / shaped.deviations
    numbers = np.nan_to_num(scaled) @ signs(shaped.size, seed, "targets") / shaped.size**0.5
    return profiling.profile(numbers, lambda at: views(rows.numpy()[at]), rng, regression=True)


def _of_masks(
    network: ShapedNetwork, examples: Examples, rows: Tensor, rng: np.random.Generator, seed: int
) -> dict[str, Array]:
    shaped, parts = network.shaped, []
    size = [side for side in shaped.shape or () if side > 1]
    for batch in rows.split(scoring.batch_size(shaped)):
        inputs, masks = examples.pairs(batch)
        found = (_channels_first(inputs, sides) for sides in (size, size[1:]))
        if (images := next((x for x in found if x is not None), None)) is None:
            return {}
        # A mask may have several channels, each of its own objects.
        true = objective.truth(shaped, masks, images).view(len(batch), -1, images[0, 0].numel())
        parts.append(np.hstack([_contrasts(images, x, shaped.classes) for x in true.unbind(1)]))
    contrasts = np.vstack(parts)
    contrasts = profiling.projected(contrasts[contrasts.any(axis=1)], seed)
    # As two classes, with half of them turned round. Each image is still in one mean only.
    sides = np.arange(len(contrasts)) % 2
    turned = contrasts * (2 * sides[:, None] - 1)
    return profiling.profile(sides, lambda at: turned[at], rng, regression=False)


def _channels_first(inputs: Any, size: list[int]) -> Tensor | None:
    """None unless the inputs are images of the masks' size."""
    if not (isinstance(inputs, Tensor) and inputs.is_floating_point() and 1 <= len(size) <= 3):
        return None
    for images in (inputs, inputs.movedim(-1, 1)):
        if list(images.shape[-len(size) :]) == size and images.ndim > len(size):
            return images.reshape(len(images), -1, *size).float()
    return None


def _contrasts(images: Tensor, true: Tensor, classes: int) -> Tensor:
    """How each class differs from the background, in brightness and in grain.

    Only the direction counts, since scanners differ in gain and objects in size. A contrast that
    may be chance is shortened, as that of a hard case and not of a wrong one.
    """
    pool = getattr(functional, f"avg_pool{images.ndim - 2}d")
    padded = functional.pad(images, (1, 1) * (images.ndim - 2), "replicate")
    values = torch.cat([images, (images - pool(padded, 3, 1)).abs()], 1).flatten(2)
    values = values - values.mean(2, keepdim=True)
    places = true.nan_to_num(classes).long()
    counts = values.new_zeros(len(true), classes + 1).scatter_add_(1, places, torch.ones_like(true))
    sums = values.new_zeros(*values.shape[:2], classes + 1)
    sums.scatter_add_(2, places[:, None].expand_as(values), values)
    means, counts = (sums / counts.clamp_min(1)[:, None])[..., :classes], counts[:, :classes]
    both = (counts[:, 1:] > 0) & (counts[:, :1] > 0)
    apart = (means[..., 1:] - means[..., :1]) * both[:, None]
    noise = (1 / counts[:, 1:].clamp_min(1) + 1 / counts[:, :1].clamp_min(1)) * both
    chance = 4 * values.var(2).sum(1, keepdim=True) * noise
    lengths = (apart.square().sum(1) + chance + 1e-30).sqrt()
    found: Tensor = apart / lengths[:, None] / both.sum(1).clamp_min(1).sqrt()[:, None, None]
    return found.flatten(1)
