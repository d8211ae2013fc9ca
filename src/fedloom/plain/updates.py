"""An update is a state dict: ours in safetensors with a header, or as any trainer saved it."""

import hashlib
import pickle
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import InputError
from fedloom.exchange.messages import Layout, TensorShape
from fedloom.frozen import Frozen
from fedloom.models import card
from fedloom.models.torch.tensors import storable
from fedloom.names import listed
from fedloom.plain import artifacts
from fedloom.plain.artifacts import Artifact
from fedloom.plain.model import Blueprint, SharedNetwork

State = dict[str, torch.Tensor]
_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")
_WRAPPERS = ("module.", "_orig_mod.")  # of DataParallel and torch.compile
_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


class UpdateHeader(Frozen):
    site: str
    rows: float
    start: str  # the hash of the model that it was trained from
    blueprint: Blueprint


@dataclass(frozen=True)
class SavedUpdate:
    path: str
    rows: float | None
    header: UpdateHeader | None


def of_sites(given: Sequence[Artifact], *, named: bool = False) -> dict[str, SavedUpdate]:
    """Unless they must be `named`, the others go by their content, which no order changes."""
    found, seen = [], Counter[str]()
    for artifact in given:
        header = _header(artifact.path)
        site = artifacts.site_of(artifact) or (header.site if header else None)
        if site is None and not named:
            with _file(artifact.path).open("rb") as stream:
                site = f"update-{hashlib.file_digest(stream, 'sha256').hexdigest()[:8]}"
            seen[site] += 1
            site += f"-{seen[site]}" * (seen[site] > 1)
        rows = artifact.metadata.get("rows", header.rows if header else None)
        if rows is not None and not (isinstance(rows, int | float) and 0 < rows <= 1e15):
            raise InputError(f"The update of '{site}' has metadata[\"rows\"] = {rows!r}.")
        found.append((site, SavedUpdate(artifact.path, rows, header)))
    if len(found) > limits.MAX_SITES:
        raise InputError(f"There are {len(found):,} updates, over {limits.MAX_SITES:,}.")
    return artifacts.by_site(found, "updates")


def sizes(rows: Mapping[str, float | None]) -> dict[str, float]:
    """All alike where no update says how many rows made it."""
    if (silent := [site for site in rows if rows[site] is None]) and len(silent) < len(rows):
        raise InputError(f'The updates of {listed(silent)} lack the metadata["rows"] of the rest.')
    return {site: count or 1.0 for site, count in rows.items()}


def require_one_start(updates: Mapping[str, SavedUpdate], model: SharedNetwork | None) -> None:
    headers = {site: update.header for site, update in updates.items() if update.header}
    if not headers:
        return
    first, header = next(iter(headers.items()))
    whose = "the model" if model else f"site '{first}'"
    columns = (model.blueprint if model else header.blueprint).columns
    if odd := [site for site, own in headers.items() if own.blueprint.columns != columns]:
        raise InputError(
            f"The updates of {listed(odd)} were made on other columns, scaling or classes than "
            f"those of {whose}. Give every train_locally the model of register_ids."
        )
    start = model.card.hash if model else header.start
    if odd := [site for site, own in headers.items() if own.start != start]:
        raise InputError(f"The updates of {listed(odd)} began at other weights than {whose}.")


def read_state(path: str) -> State:
    """Runs no code: a pickle that holds more than tensors is refused."""
    file = _file(path)
    try:
        try:
            state: Any = safetensors.torch.load_file(file)
        except safetensors.SafetensorError:
            state = torch.load(file, "cpu", weights_only=True)
    except OSError, RuntimeError, EOFError, ValueError, LookupError, pickle.UnpicklingError:
        state = None
    if isinstance(state, Mapping):
        state = next((state[k] for k in _CHECKPOINT_KEYS if isinstance(state.get(k), dict)), state)
    if not (isinstance(state, Mapping) and state and all(map(torch.is_tensor, state.values()))):
        raise InputError(
            f"{path} holds no state dict. Save one with torch.save(model.state_dict(), path), "
            "or with safetensors. The format from before PyTorch 1.6 cannot be read safely."
        )
    return dict(state)


def bare(names: Collection[str]) -> dict[str, str]:
    """Each name without what wrapping the whole module has put before it."""
    found = {name: name for name in names}
    while found and any(all(x.startswith(start) for x in found.values()) for start in _WRAPPERS):
        found = {name: rest.partition(".")[2] for name, rest in found.items()}
    return found


def unwrapped(state: State, layout: Layout) -> State:
    """With the layout's names, whichever of the two was made from a wrapped module."""
    ours = [tensor.name for tensor in (*layout.parameters, *layout.buffers)]
    if not ours or ours[0] in state:
        return state
    prefix = ours[0].removesuffix(bare(ours)[ours[0]])
    return {prefix + rest: state[name] for name, rest in bare(state).items()}


def layout_of(state: State) -> Layout:
    """Where no model says what is trained. Counters follow; index tables and masks stay out."""
    parameters, buffers = list[TensorShape](), list[TensorShape]()
    dense = storable({n: t for n, t in state.items() if t.layout == torch.strided})
    for name, tensor in sorted(dense.items()):
        shape = TensorShape(name=name, shape=tensor.shape)
        if not tensor.is_floating_point():
            buffers += [shape] * (tensor.numel() == 1)
        elif tensor.isnan().any() or tensor.isposinf().any() or not tensor.isneginf().any():
            is_statistic = name.rpartition(".")[2] in ("running_mean", "running_var")
            (buffers if is_statistic else parameters).append(shape)
    wide = any(tensor.dtype == torch.float64 for tensor in dense.values())
    dtype = "float64" if wide else "float32"
    return Layout(parameters=tuple(parameters), buffers=tuple(buffers), dtype=dtype, frozen="")


def vector_of(state: State, layout: Layout, whose: str) -> NDArray[Any]:
    vector, dense = np.empty(layout.length, layout.dtype), storable(unwrapped(state, layout))
    for name, view in layout.split(vector).items():
        if name not in dense or dense[name].shape != view.shape:
            has = f"has shape {tuple(dense[name].shape)}" if name in dense else "is missing"
            raise InputError(f"In {whose}, {name} {has}. The model's has shape {view.shape}.")
        torch.from_numpy(view).copy_(dense[name])
    return vector


def _file(path: str) -> Path:
    """An artifact may be a folder around the file."""
    if Path(path).is_file():
        return Path(path)
    if SharedNetwork.lies_in(path):
        return card.weights_file(Path(path), card.GLOBAL)
    files = sorted(Path(path).rglob("*"))
    for suffix in _SUFFIXES:
        if len(found := [file for file in files if file.suffix == suffix]) == 1:
            return found[0]
    raise InputError(f"{path} is neither a state dict, nor a folder with one file of weights.")


def _header(path: str) -> UpdateHeader | None:
    with suppress(safetensors.SafetensorError), safetensors.safe_open(_file(path), "np") as file:
        if text := (file.metadata() or {}).get(artifacts.HEADER):
            try:
                return UpdateHeader.model_validate_json(text)
            except ValueError:
                raise InputError(
                    f"{path} is another artifact of fedloom's, not an update."
                ) from None
    return None
