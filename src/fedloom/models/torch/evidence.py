"""What a site measures before it trains, so that the coordinator can rate it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedloom.limits import MIN_ROWS
from fedloom.methods.weighting import evidence as form
from fedloom.methods.weighting.sketch import Sketch, signs
from fedloom.models.torch.dense import DenseGradients
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.seeds import derive

_GRADIENT_ROWS = 128  # for each of the two gradients
_SMALL_MODEL = 10**6  # parameters
_PROFILE_ROWS = (1024, form.MAX_PROFILED)  # a quarter of the site's rows, within these bounds


def gather(
    network: Network,
    examples: Examples,
    *,
    seed: int,
    site: str,
    round: int,
    batch_size: int = 64,
    cache: dict[str, Any] | None = None,
) -> dict[str, np.ndarray]:
    """This round's evidence, at the incoming global model. The network is left as it was found.

    `cache` is the site's own, for one training: it saves measuring the profile in every round.
    """
    cache = {} if cache is None else cache
    sketch = _sketch(sum(parameter.numel() for parameter in network.parameters), seed)
    # Small models gain much from long batches; large ones have no memory for them.
    small = sum(parameter.numel() for parameter in network.module.parameters()) < _SMALL_MODEL
    step = max(batch_size, _GRADIENT_ROWS) if small else batch_size
    with _evaluating(network.module):
        rng = np.random.default_rng(derive(seed, site, round, "gradient rows"))
        gradients = _gradients(network, examples, sketch, rng, step)
        if not np.array_equal(cache.get("profiled labels", ()), examples.labels):
            # The same rows in every round, so that many rounds give away no more than one.
            rng = np.random.default_rng(derive(seed, site, "profile rows"))
            cache["profile"] = _profile(network, examples, seed, rng, 2 * step)
            cache["profiled labels"] = examples.labels.copy()
    shapes = form.shapes(sketch_size=sketch.size, outputs=network.outputs)
    evidence = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    for name, values in {"gradients": gradients, **cache["profile"]}.items():
        evidence[name][tuple(map(slice, values.shape))] = values
    return evidence


def _gradients(
    network: Network, examples: Examples, sketch: Sketch, rng: np.random.Generator, step: int
) -> np.ndarray:
    count = min(len(examples), 2 * _GRADIENT_ROWS)
    rows = torch.from_numpy(rng.choice(len(examples), count, replace=False))
    gradient = (
        DenseGradients(network, examples).gradient
        if DenseGradients.suit(network)
        else partial(_by_autograd, network, examples)
    )

    def sketched(part: Tensor) -> np.ndarray:
        total = np.zeros(sketch.size)
        for batch in part.split(step):
            total += sketch.project(gradient(batch).float().cpu().numpy()) * (
                len(batch) / len(part)
            )
        return total

    if count < 2 * MIN_ROWS:
        return np.stack([sketched(rows)] * 2)
    return np.stack([sketched(half) for half in rows.chunk(2)])


def _by_autograd(network: Network, examples: Examples, rows: Tensor) -> Tensor:
    loss = network.loss(examples, rows)
    parts = torch.autograd.grad(loss, network.parameters, materialize_grads=True)
    return torch.cat([part.flatten().float() for part in parts])


def _profile(
    network: Network, examples: Examples, seed: int, rng: np.random.Generator, step: int
) -> dict[str, np.ndarray]:
    """What the rows of each group look like. The site's own labels only pick the group."""
    labels: np.ndarray = examples.labels
    if network.task == "regression":
        labels = np.digitize(labels, form.TARGET_CUTS)
    sizes = np.bincount(labels.astype(np.int64))
    groups = np.flatnonzero(sizes >= MIN_ROWS)[: form.MAX_GROUPS]
    if not len(groups):
        return {}
    quota = int(np.clip(len(examples) // 4, *_PROFILE_ROWS)) // len(groups)
    counts = np.minimum(sizes[groups], quota)
    rows = [
        rng.choice(np.flatnonzero(labels == group), count, replace=False)
        for group, count in zip(groups, counts, strict=True)
    ]
    features = _features(network, examples, torch.from_numpy(np.concatenate(rows)), seed, step)
    means = np.add.reduceat(features, counts.cumsum() - counts) / counts[:, None]
    return {
        "groups": groups,
        "counts": counts,
        "shares": sizes[groups] / len(examples),
        "means": means,
        "scatter": _scatter(features - means.repeat(counts, axis=0), len(groups)),
    }


def _scatter(residuals: np.ndarray, groups: int) -> np.ndarray:
    """Sums of at least MIN_ROWS residuals, scaled to vary as single rows do.

    A covariance matrix would say the same, but shows the row of anyone alone in a rare category.
    """
    batches = min(len(residuals) // MIN_ROWS, form.MAX_BATCHES)
    if batches < 2:
        return residuals[:0]
    padded = np.pad(residuals, ((0, -len(residuals) % batches), (0, 0)))
    sums: np.ndarray = padded.reshape(-1, batches, residuals.shape[1]).sum(axis=0)
    # Taking out the means took some of the variation with it.
    kept = 1 - max(1 / batches, groups / len(residuals))
    sums *= math.sqrt(batches / len(residuals) / kept)
    return sums


@torch.no_grad()
def _features(
    network: Network, examples: Examples, rows: Tensor, seed: int, step: int
) -> np.ndarray:
    """What the last layer sees of each row in the model as it was built.

    Trained weights would not do: they have learnt these very labels, right or wrong, and those of
    large sites best.
    """
    parts = []
    with _as_built(network), _watching(network) as seen:
        for batch in rows.split(step):
            inputs = examples.inputs(batch)
            seen.clear()
            scores = network.scores(inputs)
            view = _best_view(seen, inputs, scores).float().cpu()
            if view.shape[1] > form.FEATURES:
                view = view @ _projection(view.shape[1], seed)
            parts.append(nn.functional.pad(view, (0, form.FEATURES - view.shape[1])))
    return torch.cat(parts).double().numpy()


def _best_view(seen: list[Tensor], inputs: Any, scores: Tensor) -> Tensor:
    """The inputs themselves are better where they fit, or where the last layer is narrow."""
    rows = len(scores)
    views = [v.reshape(rows, -1, v.shape[-1]).mean(dim=1) for v in seen if len(v) == rows]
    last = max([*views, scores], key=lambda view: view.shape[1])
    if not (isinstance(inputs, Tensor) and inputs.is_floating_point()):
        return last
    plain = inputs.reshape(rows, -1)
    return plain if plain.shape[1] <= form.FEATURES or last.shape[1] < form.FEATURES else last


@contextmanager
def _watching(network: Network) -> Iterator[list[Tensor]]:
    """Collects the inputs of every linear layer that could be the last."""
    seen: list[Tensor] = []
    handles = [
        layer.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs[:1]))
        for layer in network.module.modules()
        if isinstance(layer, nn.Linear)
        and layer.out_features in (network.outputs, max(network.outputs, 2))
    ]
    try:
        yield seen
    finally:
        for handle in handles:
            handle.remove()


@contextmanager
def _as_built(network: Network) -> Iterator[None]:
    trained, changing, _ = network.tensors()
    tensors = trained | changing
    current = {name: tensor.data for name, tensor in tensors.items()}
    try:
        for name, tensor in tensors.items():
            tensor.data = network.as_built[name].to(tensor.device)
        yield
    finally:
        for name, tensor in tensors.items():
            tensor.data = current[name]


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    """No dropout, and no change to running statistics."""
    modes = {layer: layer.training for layer in module.modules()}
    module.eval()
    try:
        # cuDNN cannot take a recurrent layer's gradient in this mode.
        with torch.backends.cudnn.flags(enabled=False):
            yield
    finally:
        for layer, training in modes.items():
            layer.training = training


@lru_cache(maxsize=1)
def _projection(width: int, seed: int) -> Tensor:
    table = signs(width * form.FEATURES, seed, "features") / np.float32(width**0.5)
    return torch.from_numpy(table.reshape(width, form.FEATURES))


_sketch = lru_cache(maxsize=1)(Sketch)
