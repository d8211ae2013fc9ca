"""Finds the tensors that `training.local` keeps at each site."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from torch import nn

from fedloom.errors import InputError
from fedloom.names import listed


def names(module: nn.Module, patterns: Sequence[str], travelling: Collection[str]) -> set[str]:
    """A pattern names a layer, a tensor, or a class of layer, with or without its `2d`."""
    own = dict(module.named_parameters()) | dict(module.named_buffers())
    found: set[str] = set()
    for pattern in patterns:
        tensors = {id(tensor) for name, tensor in own.items() if fnmatchcase(name, pattern)}
        for name, layer in module.named_modules(remove_duplicate=False):
            kind = type(layer).__name__
            if fnmatchcase(name, pattern) or any(
                fnmatchcase(kind, pattern + ending) for ending in ("", "[123]d")
            ):
                tensors |= set(map(id, (*layer.parameters(), *layer.buffers())))
        if not (matched := {name for name in travelling if id(own[name]) in tensors}):
            layers = dict.fromkeys(name.rpartition(".")[0] or name for name in travelling)
            raise InputError(
                f"training.local names '{pattern}', but no layer that is trained has that name or "
                f"class. There are {listed(list(layers)[:30])}."
            )
        found |= matched
    if all(name in found for name, tensor in module.named_parameters() if tensor.requires_grad):
        raise InputError("training.local names every layer, so the sites would share nothing.")
    return found
