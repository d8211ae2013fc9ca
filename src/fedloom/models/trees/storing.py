"""A forest, and a training's state beside it, as named arrays."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fedloom.models.trees.bins import Bins
from fedloom.models.trees.forest import Forest
from fedloom.models.trees.growing import Booster
from fedloom.models.trees.probe import Probe

Arrays = Mapping[str, NDArray[Any]]


def vector_of(forest: Forest) -> NDArray[np.uint8]:
    """The bytes of its safetensors file, which travel and are hashed as a network's weights are."""
    arrays = _arrays(forest.bins) | _arrays(forest.unplanted())
    return np.frombuffer(safetensors.numpy.save(arrays), np.uint8)


def forest_of(vector: NDArray[np.uint8]) -> Forest:
    arrays = safetensors.numpy.load(vector.tobytes())
    return Forest(Bins(**_picked(Bins, arrays)), **_picked(Forest, arrays))


def growth_of(booster: Booster) -> Arrays:
    return _arrays(booster.probe) | _arrays(booster)


def booster_of(forest: Forest, growth: Arrays) -> Booster:
    probe = Probe(**_picked(Probe, growth))
    forest = forest.planted(probe.trees[-1] + 1 - len(forest.sizes))
    return Booster(forest, probe, **_picked(Booster, growth))


def _arrays(value: Any) -> dict[str, NDArray[Any]]:
    held = {field.name: getattr(value, field.name) for field in fields(value)}
    return {name: np.ascontiguousarray(x) for name, x in held.items() if isinstance(x, np.ndarray)}


def _picked(kind: Any, arrays: Arrays) -> dict[str, Any]:
    return {field.name: arrays[field.name] for field in fields(kind) if field.name in arrays}
