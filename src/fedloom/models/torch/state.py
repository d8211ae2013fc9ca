"""What running a module changes in it, besides its trained weights."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedloom.models.torch.network import Network
from fedloom.models.torch.tensors import as_real, restore

_LARGE = 10**6  # values in a tensor that is not watched, to save memory
_PLAIN = (bool, int, float, str, type(None), np.generic, np.ndarray, Tensor)

Values = dict[tuple[str, str], Any]  # by the name of a layer, and of its attribute


class HomeState:
    """A copy of what does not travel: the layers' plain attributes and frozen tensors."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._values = {place: _copy(value) for place, value in self._now().items()}

    def changed(self) -> list[tuple[str, str]]:
        then, now = self._values, self._now()
        return [p for p in then | now if p not in then or p not in now or _differ(then[p], now[p])]

    def put_back(self) -> None:
        for place in self.changed():
            layer = self._network.module.get_submodule(place[0])
            if place in self._values:
                setattr(layer, place[1], _copy(self._values[place]))
            else:
                delattr(layer, place[1])

    def _now(self) -> Values:
        trained, changing, _ = self._network.tensors()
        travelling = {id(tensor) for tensor in (trained | changing).values()}
        found = {}
        for name, layer in self._network.module.named_modules():
            tensors = [*layer.named_buffers(recurse=False), *layer.named_parameters(recurse=False)]
            for key, value in (vars(layer) | dict(tensors)).items():
                watched = isinstance(value, _PLAIN) and id(value) not in travelling
                if (
                    watched
                    and key != "training"
                    and math.prod(getattr(value, "shape", ())) < _LARGE
                ):
                    found[name, key] = value
        return found


@contextmanager
def undone(network: Network) -> Iterator[None]:
    """For a trial in training mode, after which the real training must still be the first."""
    statistics = {name: as_real(tensor).clone() for name, tensor in network.tensors()[1].items()}
    home = HomeState(network)
    try:
        yield
    finally:
        restore(network.tensors()[1], statistics)
        home.put_back()


def _copy(value: Any) -> Any:
    derived = isinstance(value, Tensor) and value.grad_fn is not None
    return copy.deepcopy(value.detach() if derived else value)


def _differ(one: Any, other: Any) -> bool:
    if isinstance(one, Tensor) and isinstance(other, Tensor):
        return not torch.equal(one.to_dense(), other.to_dense().to(one.device))
    return type(one) is not type(other) or not np.array_equal(one, other)
