"""Runs a model over rows, and sums up how well it did."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedloom.concurrency import overlapped
from fedloom.errors import FedloomError, InputError
from fedloom.methods import metrics
from fedloom.methods.paired import GROUP
from fedloom.models.torch import hook_metrics, pairing
from fedloom.models.torch.building import Dense, is_stock
from fedloom.models.torch.examples import Examples, moved, without_single
from fedloom.models.torch.network import Network
from fedloom.models.torch.tensors import copies, replaced


def raw_outputs(network: Network, examples: Examples, *, spread: bool = False) -> torch.Tensor:
    """`spread` uses further cores where that is safe, for a party that others are waiting for."""

    @torch.no_grad()
    def of_batch(rows: torch.Tensor) -> torch.Tensor:
        torch.get_num_threads()  # a new thread takes up the process's thread count only now
        return network.raw(examples.inputs(rows))

    network.module.eval()
    # A single row goes in twice, since `squeeze()` would take its axis away.
    rows = torch.arange(max(len(examples), 2)) % len(examples)
    first, *rest = without_single(rows, 512 if isinstance(network.module, Dense) else 128)
    spread = spread and isinstance(examples.source, torch.Tensor) and is_stock(network.module)
    with replaced(copies(network.tensors()[1].values())):  # some layers learn even while scoring
        with blaming("The model cannot take rows like these:"):
            batches = [of_batch(first)]  # by itself, as it may have to show the outputs' form
        batches += (overlapped if spread else map)(of_batch, rest)
    outputs = torch.cat(batches)[: len(examples)]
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
    values = network.as_scores(raw).cpu().numpy()
    own = {} if own_metrics is None else own_sums(network, own_metrics, raw, targets, weights)
    if network.own_loss is not None:
        own = {name: value for name, value in own.items() if name.rpartition(".")[2] != "loss"}
        total = len(examples) if weights is None else float(weights.sum())
        own["loss"] = own_loss(network, examples, raw, torch.arange(len(examples))) * total
        if not np.isfinite(own["loss"]):
            raise FedloomError("training.loss gives NaN or infinity on the rows that it scores")
    return metrics.tally(values, examples.labels, examples.classes, weights, own)


@torch.no_grad()
def losses(
    network: Network, examples: Examples, scale: float = 1.0, shift: float = 0.0
) -> NDArray[np.float64]:
    """Row by row, so that two models can be paired on the same rows."""
    raw, rows = raw_outputs(network, examples) * scale + shift, torch.arange(len(examples))
    if network.own_loss is None:
        return network.losses(network.as_scores(raw), examples.targets(rows)).double().cpu().numpy()
    groups = -(-len(examples) // GROUP)
    means = [own_loss(network, examples, raw, rows[k::groups]) for k in range(groups)]
    return np.resize(means, len(examples))


@torch.no_grad()
def own_sums(
    network: Network,
    hook: pairing.Measure,
    raw: torch.Tensor,
    targets: torch.Tensor,
    weights: NDArray[np.float64] | None = None,
) -> pairing.Values:
    real = pairing.Predictions(
        raw, targets, pairing.answers(network.as_scores(raw), network.classes)
    )
    weights = np.ones(len(raw)) if weights is None else weights
    return hook_metrics.sums(hook, network.made_up(raw), real, weights)


def own_loss(network: Network, examples: Examples, raw: torch.Tensor, rows: torch.Tensor) -> float:
    """The mean over `rows`. `raw` holds the outputs of all the examples."""
    if not network.returns_several:
        return network.own_loss_of(raw[rows], examples.plain_targets[rows]).item()
    # The loss needs all that the model returns, and not all of it can be cut by rows.
    batches = without_single(rows, 128)
    return sum(network.loss(examples, batch).item() * len(batch) for batch in batches) / len(rows)


@contextmanager
def blaming(what: str) -> Iterator[None]:
    try:
        yield
    except FedloomError:
        raise
    except Exception as error:  # its words may quote a row, so they stay at this party
        raise InputError(f"{what} {type(error).__name__}.", str(error)) from error
