"""Small things to do with a module's tensors."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor


def as_real(tensor: Tensor) -> Tensor:
    """A view of a complex tensor, with one more axis for the two parts of each number."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


@contextmanager
def replaced(values: Iterable[tuple[Tensor, Tensor]]) -> Iterator[None]:
    """Each tensor holds other values for a while. Autograd sees no change afterwards."""
    before = []
    try:
        for tensor, other in values:
            before.append((tensor, tensor.data))
            tensor.data = other
        yield
    finally:
        for tensor, own in reversed(before):
            tensor.data = own


def copies(tensors: Iterable[Tensor]) -> list[tuple[Tensor, Tensor]]:
    """For `replaced`, so that what happens meanwhile is undone."""
    return [(t, t.data.clone()) for t in tensors if t.layout == torch.strided]


def storable(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Dense, real, in order and on the CPU. A sparse tensor becomes its indices and its values."""
    dense = {}
    for name, tensor in tensors.items():
        if tensor.layout == torch.strided:
            dense[name] = tensor
        else:
            sparse = tensor.to_sparse_coo().coalesce()
            dense |= {f"{name}:indices": sparse.indices(), f"{name}:values": sparse.values()}
    return {name: as_real(tensor).detach().cpu().contiguous() for name, tensor in dense.items()}


@torch.no_grad()
def restore(tensors: Mapping[str, Tensor], stored: Mapping[str, Tensor]) -> None:
    """The reverse of `storable`, in place."""
    for name, tensor in tensors.items():
        if name in stored:
            as_real(tensor).copy_(as_real(stored[name]))
        elif f"{name}:values" in stored:
            parts = stored[f"{name}:indices"], stored[f"{name}:values"]
            sparse = torch.sparse_coo_tensor(*parts, tensor.shape, check_invariants=True)
            tensor.copy_(sparse.coalesce().to_sparse(layout=tensor.layout))


def frozen_hash(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(tensors):
        for key, tensor in storable({name: tensors[name]}).items():
            digest.update(key.encode())
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest() if tensors else ""
