"""Runs a model over rows, and sums up how well it did."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedloom.concurrency import overlapped
from fedloom.data.schema import Features
from fedloom.errors import FedloomError, InputError
from fedloom.methods import metrics
from fedloom.models.torch.building import Dense, is_stock
from fedloom.models.torch.examples import Examples, moved
from fedloom.models.torch.network import Network
from fedloom.names import slug


def raw_outputs(network: Network, examples: Examples, *, spread: bool = False) -> torch.Tensor:
    """`spread` uses further cores where that is safe, for a party that others are waiting for."""

    @torch.no_grad()
    def of_batch(rows: torch.Tensor) -> torch.Tensor:
        torch.get_num_threads()  # a new thread takes up the process's thread count only now
        return network.raw(examples.inputs(rows))

    network.module.eval()
    batches = torch.arange(len(examples)).split(512 if isinstance(network.module, Dense) else 128)
    spread = spread and isinstance(examples.source, torch.Tensor) and is_stock(network.module)
    outputs = torch.cat(list((overlapped if spread else map)(of_batch, batches)))
    if not outputs.isfinite().all():
        raise FedloomError("the model's scores hold NaN or infinity")
    return outputs


def scores(network: Network, examples: Examples) -> NDArray[np.float64]:
    return network.as_scores(raw_outputs(network, examples)).double().cpu().numpy()


@torch.no_grad()
def tally(
    network: Network,
    examples: Examples,
    *,
    weights: NDArray[np.float64] | None = None,
    own_metrics: Callable[..., Mapping[str, Any]] | None = None,
    spread: bool = False,
) -> metrics.Tally:
    raw = raw_outputs(network, examples, spread=spread)
    targets = moved(examples.plain_targets, network.device, raw.dtype)
    own = {slug(n): float(v) for n, v in (own_metrics(raw, targets) if own_metrics else {}).items()}
    means = {name: value for name, value in own.items() if np.isfinite(value)}
    if network.own_loss is not None:
        means["loss"] = float(network.own_loss(raw, targets))
        if not np.isfinite(means["loss"]):
            raise FedloomError("training.loss gives NaN or infinity on the rows that it scores")
    values = network.as_scores(raw).cpu().numpy()
    return metrics.tally(values, examples.labels, examples.classes, weights, means)


@torch.no_grad()
def try_out(network: Network, features: Features) -> None:
    """Shows, with rows of zeros, whether the model takes these inputs and fits this label."""
    if features.shape is None:
        return
    dtype = torch.int64 if features.layout == "integer array" else network.dtype
    network.module.eval()
    try:
        network.scores(torch.zeros((2, *features.shape), dtype=dtype))
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"The model cannot take rows of shape {features.shape}: {error}"
        ) from error
