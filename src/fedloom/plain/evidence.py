"""The artifact `evidence`, and the function with which any trainer can write one."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedloom import limits
from fedloom.data.schema import Target
from fedloom.errors import InputError
from fedloom.exchange.messages import Layout
from fedloom.frozen import Frozen
from fedloom.methods.weighting.evidence import Arrays
from fedloom.methods.weighting.sketch import Sketch
from fedloom.models.torch.evidence import gather
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.plain import artifacts

START = "start"  # the sketch of the incoming weights, which makes an update a change


class EvidenceHeader(Frozen):
    site: str
    rows: float
    round: int
    seed: int
    layout: Layout
    target: Target


def save_evidence(
    path: str, module: torch.nn.Module, inputs: Any, labels: Any, *, site: str, classes: int
) -> None:
    """Call it before training. The module and torch's random state are left as they were.

    Args:
        inputs: The training rows as the module takes them, in one array or tensor.
        labels: Class numbers from 0 or, with `classes=0`, a target that is standardised alike at
            all sites.
    """
    rows, targets = torch.as_tensor(inputs), torch.as_tensor(labels).cpu().double().numpy().ravel()
    if len(rows) != len(targets) or len(rows) < limits.MIN_ROWS:
        raise InputError(
            f"Evidence needs one label a row, and {limits.MIN_ROWS} rows or more. "
            f"There are {len(rows):,} rows and {len(targets):,} labels."
        )
    if not (np.isin(targets, range(classes)) if classes else np.isfinite(targets)).all():
        raise InputError(f"With classes={classes}, some of the labels are not valid.")
    names = tuple(map(str, range(classes)))
    target = Target(task="classification" if classes else "regression", classes=names)
    first = next(module.parameters())
    precision = "float64" if first.dtype == torch.float64 else "float32"
    with torch.random.fork_rng(devices=[]):
        network = Network(module, target, precision=precision, device=str(first.device))
        examples = Examples.of(rows.cpu(), targets, classes)
        found = gather(network, examples, seed=0, site=site, round=1)
    site = artifacts.site_name(site)
    header = EvidenceHeader(
        site=site, rows=len(rows), round=1, seed=0, layout=network.layout, target=target
    )
    write(path, found, network.vector(), header)


def write(path: str, found: Arrays, start: NDArray[Any], header: EvidenceHeader) -> None:
    artifacts.write_arrays(
        path, {**found, START: sketched(start, header.layout, header.seed)}, header
    )


def sketched(vector: NDArray[Any], layout: Layout, seed: int) -> NDArray[np.float64]:
    """In double precision, so that the difference of two is that of the vectors."""
    return Sketch(layout.trained, seed).project(vector[: layout.trained].astype(np.float64))
