"""Writes one part of a model into a model folder, and brings it back."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray

from fedloom.config import hooks
from fedloom.config.files import FileFormat
from fedloom.config.learning import Model
from fedloom.data.rows import Floats, Rows
from fedloom.data.schema import Features, Target
from fedloom.errors import InputError
from fedloom.exchange.messages import Layout, TensorShape
from fedloom.models import card
from fedloom.models.torch import building, pickled, scoring
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.forms import OutputForm
from fedloom.models.torch.network import Network
from fedloom.models.torch.shaped.network import ShapedNetwork, for_target
from fedloom.models.torch.shaped.scoring import predictions
from fedloom.models.torch.tensors import frozen_hash, restore, storable


def save_part(
    folder: Path,
    name: str,
    network: Network,
    vector: NDArray[Any],
    *,
    spec: Model,
    code_from: str,
    features: Features,
    columns: tuple[str, ...],
    reading: FileFormat,
    weight: float,
) -> card.Part:
    safetensors.numpy.save_file(network.layout.split(vector), card.weights_file(folder, name))
    if frozen := network.tensors()[2]:
        copies = {key: tensor.clone() for key, tensor in storable(frozen).items()}
        safetensors.torch.save_file(copies, card.frozen_file(folder, name))
    code = None if spec.factory is None else hooks.find(spec.factory, code_from)
    requires: tuple[str, ...] = ()
    if code is not None:
        requires = _save_files(code, card.code_folder(folder, name))
    elif spec.factory is not None:
        requires = pickled.save(spec.factory, card.code_folder(folder, name))
    return card.Part(
        features=features,
        type=spec.type,
        hidden=spec.hidden,
        factory=f"{code.module}:{code.function}" if code else None,
        requires=requires,
        layout=network.layout,
        hash=card.vector_hash(vector),
        weight=weight,
        outputs_probed=True,
        columns=columns,
        reading=reading.of_the_data,
    )


def load_part(
    folder: Path, name: str, part: card.Part, target: Target, device: str, seed: int = 0
) -> Network:
    """Runs the code in the folder, as loading any model with code of its own does."""
    code = card.code_folder(folder, name)
    factory: Any = part.factory
    if part.type == "custom" and factory is None:
        factory = pickled.load(code)
    spec = Model(type=part.type, hidden=part.hidden, factory=factory)
    module = building.build(spec, part.features, target, seed=seed, folder=str(code))
    network = for_target(
        module, target, precision=part.layout.dtype, device=device, like=part.layout
    )
    if part.layout.frozen:
        restore(network.tensors()[2], _frozen(folder, name))
    if not part.outputs_probed:
        network.forms = dict.fromkeys((True, False), OutputForm.SCORES)
    layout, vector = _with_imaginary_parts(network, part, card.read_vector(folder, name, part))
    network.require_layout(layout, f"the one saved in {folder}")
    network.load(vector)
    return network


def _with_imaginary_parts(
    network: Network, part: card.Part, vector: NDArray[Any]
) -> tuple[Layout, NDArray[Any]]:
    """0.1.0 stored the real part of a complex weight, and predicted with that, rounded."""
    trained, changing, _ = network.tensors()
    stored = part.layout.split(vector)
    halves = {
        name: np.stack([stored[name].round(), np.zeros_like(stored[name])], axis=-1)
        for name, tensor in (trained | changing).items()
        if tensor.is_complex() and name in stored and stored[name].shape == tensor.shape
    }
    if not halves:
        return part.layout, vector
    stored |= halves
    shapes = {
        kind: tuple(TensorShape(name=t.name, shape=stored[t.name].shape) for t in tensors)
        for kind, tensors in part.layout
        if kind in ("parameters", "buffers")
    }
    return part.layout.model_copy(update=shapes), np.concatenate([*stored.values()], axis=None)


def scores(network: Network, rows: Rows, features: Features) -> Floats:
    inputs = rows.inputs(features, network.precision)
    examples = Examples.of(inputs, np.zeros(len(rows)), 0)
    if isinstance(network, ShapedNetwork):
        return predictions(network, examples)
    return scoring.scores(network, examples)


def _save_files(code: hooks.Code, into: Path) -> tuple[str, ...]:
    """Returns the modules that must be installed where the model is loaded."""
    into.mkdir(parents=True)
    for file in [] if code.installed else code.files():
        copy = into / file.relative_to(code.root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    return code.requires()


def frozen_hash_of(folder: Path, name: str) -> str:
    return frozen_hash(_frozen(folder, name))


def _frozen(folder: Path, name: str) -> dict[str, torch.Tensor]:
    file = card.frozen_file(folder, name)
    try:
        return safetensors.torch.load_file(file)
    except OSError, safetensors.SafetensorError:
        raise InputError(f"{file} is missing or damaged.") from None
