"""What a site measures before it trains, so that the coordinator can rate it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedloom.limits import MIN_ROWS
from fedloom.methods.weighting import evidence as form
from fedloom.methods.weighting import profiling
from fedloom.methods.weighting.sketch import Sketch
from fedloom.models.torch.examples import Examples, without_single
from fedloom.models.torch.network import Network
from fedloom.models.torch.shaped import profiles
from fedloom.models.torch.shaped import scoring as shaped_scoring
from fedloom.models.torch.shaped.network import ShapedNetwork
from fedloom.models.torch.state import undone
from fedloom.models.torch.tensors import as_real, replaced
from fedloom.seeds import derive

_GRADIENT_ROWS = 128  # for each of the two gradients
_SMALL_MODEL = 10**6  # parameters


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
    sketch = _sketch(sum(as_real(parameter).numel() for parameter in network.parameters), seed)
    # Small models gain much from long batches; large ones have no memory for them.
    small = sum(parameter.numel() for parameter in network.module.parameters()) < _SMALL_MODEL
    step = max(batch_size, _GRADIENT_ROWS) if small else batch_size
    if network.shaped:
        step = min(step, max(batch_size, shaped_scoring.batch_size(network.shaped)))
    with _as_in_training(network):
        rng = np.random.default_rng(derive(seed, site, round, "gradient rows"))
        gradients = _gradients(network, examples, sketch, rng, step)
    if not np.array_equal(cache.get("profiled labels", ()), examples.labels):
        # The same rows in every round, so that many rounds give away no more than one.
        rng = np.random.default_rng(derive(seed, site, "profile rows"))
        with _as_built(network):
            views = partial(_features, network, examples, seed=seed, step=2 * step)
            if isinstance(network, ShapedNetwork):
                found = profiles.profile(network, examples, views, rng, seed)
            else:
                found = profiling.profile(
                    examples.labels, views, rng, regression=not network.classes
                )
        cache["profile"] = found
        cache["profiled labels"] = examples.labels.copy()
    return profiling.evidence(gradients, cache["profile"], network.outputs)


def _gradients(
    network: Network, examples: Examples, sketch: Sketch, rng: np.random.Generator, step: int
) -> np.ndarray:
    count = min(len(examples), 2 * _GRADIENT_ROWS)
    rows = torch.from_numpy(rng.choice(len(examples), count, replace=False))

    def sketched(part: Tensor) -> np.ndarray:
        total = np.zeros(sketch.size)
        for batch in without_single(part, step):
            total += sketch.project(_gradient(network, examples, batch)) * (len(batch) / len(part))
        return total

    if count < 2 * MIN_ROWS:
        return np.stack([sketched(rows)] * 2)
    return np.stack([sketched(half) for half in rows.chunk(2)])


def _gradient(network: Network, examples: Examples, rows: Tensor) -> np.ndarray:
    found = network.gradients(network.loss(examples, rows))
    parts = [
        torch.zeros_like(parameter) if gradient is None else gradient.to_dense()
        for gradient, parameter in zip(found, network.parameters, strict=True)
    ]
    whole = torch.cat([as_real(part).flatten().float() for part in parts]).cpu().numpy()
    return whole * ~network.stays[: len(whole)] if network.local else whole


@torch.no_grad()
def _features(
    network: Network, examples: Examples, chosen: np.ndarray, seed: int, step: int
) -> np.ndarray:
    """What the last layer sees of each row in the model as it was built.

    Trained weights would not do: they have learnt these very labels, right or wrong, and those of
    large sites best.
    """
    parts, rows = [], torch.from_numpy(chosen)
    with _watching(network) as seen:
        time_first = _time_first(network, examples, rows, seen)
        for batch in without_single(rows, step):
            inputs, count = examples.inputs(batch), len(batch)
            seen.clear()
            scores = (
                network.raw(inputs).reshape(count, -1) if network.shaped else network.scores(inputs)
            )
            views = [
                values.view(-1, count, values.shape[1]).mean(dim=0)
                if time_first[layer]
                else values.view(count, -1, values.shape[1]).mean(dim=1)
                for layer, values in seen.items()
                if layer in time_first and not len(values) % count
            ]
            view = _best_view(views, inputs, scores).float().cpu().numpy()
            parts.append(profiling.projected(view, seed))
    return np.vstack(parts)


def _time_first(
    network: Network, examples: Examples, rows: Tensor, seen: dict[nn.Module, Tensor]
) -> dict[nn.Module, bool]:
    """For each watched layer, whether the axis of the rows comes after that of time.

    Shapes cannot tell, as both may be equally long. What moves when one row is exchanged can.
    """
    trials = []
    for picks in ([0, -1, 0], [0, -1, -1]):
        seen.clear()
        with torch.random.fork_rng(devices=[]):
            network.raw(examples.inputs(rows[picks]))
        trials.append(dict(seen))
    found = {}
    for layer, values in trials[0].items():
        other = trials[1].get(layer)
        if other is not None and other.shape == values.shape and not len(values) % 3:
            moved = (values - other).abs().sum(dim=1).float()
            found[layer] = bool(moved.view(-1, 3)[:, 2].sum() > 1.01 * moved.view(3, -1)[2].sum())
    return found


def _best_view(views: list[Tensor], inputs: Any, scores: Tensor) -> Tensor:
    """The inputs themselves are better where they fit, or where the last layer is narrow."""
    last = max([*views, scores], key=lambda view: view.shape[1])
    if not (isinstance(inputs, Tensor) and inputs.is_floating_point()):
        return last
    plain = inputs.reshape(len(scores), -1)
    return plain if plain.shape[1] <= form.FEATURES or last.shape[1] < form.FEATURES else last


@contextmanager
def _watching(network: Network) -> Iterator[dict[nn.Module, Tensor]]:
    """Collects the input vectors of every linear layer that could be the last."""
    seen: dict[nn.Module, Tensor] = {}

    def note(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        seen.update((layer, values.reshape(-1, values.shape[-1]).contiguous()) for values in inputs)

    outputs = network.shaped.outputs or 1 if network.shaped else network.outputs
    widths = (outputs, max(outputs, 2))
    with ExitStack() as hooks:
        for layer in network.module.modules():
            if isinstance(layer, nn.Linear) and layer.out_features in widths:
                hooks.enter_context(layer.register_forward_pre_hook(note))
        yield seen


@contextmanager
def _as_built(network: Network) -> Iterator[None]:
    trained, changing, _ = network.tensors()
    built = [(t, network.as_built[n].to(t, copy=True)) for n, t in (trained | changing).items()]
    with _in_mode(network.module, lambda _: False), replaced(built):
        yield


@contextmanager
def _as_in_training(network: Network) -> Iterator[None]:
    """No dropout, but BatchNorm goes by each batch's own statistics.

    With the running ones, a site whose inputs are offset shows another gradient than it trains by.
    """
    module = network.module
    owners = {module.get_submodule(name.rpartition(".")[0]) for name in network.tensors()[1]}
    with (
        undone(network) if owners else nullcontext(),
        _in_mode(module, owners.__contains__),
        # cuDNN cannot take a recurrent layer's gradient outside training.
        torch.backends.cudnn.flags(enabled=False),
    ):
        yield


@contextmanager
def _in_mode(module: nn.Module, may_train: Callable[[nn.Module], bool]) -> Iterator[None]:
    modes = {layer: layer.training for layer in module.modules()}
    module.train()  # first, since a model may keep some of its layers out of training
    for layer in modes:
        layer.training &= may_train(layer)
    try:
        yield
    finally:
        for layer, training in modes.items():
            layer.training = training


_sketch = lru_cache(maxsize=1)(Sketch)
