"""Global aggregation: a Model, updates and weights give the next Model."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
import yaml
from numpy.typing import NDArray

from fedloom.config import document
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.exchange.letter import SLICE
from fedloom.exchange.messages import Layout, Share
from fedloom.models import card
from fedloom.models.torch.tensors import as_real, storable
from fedloom.modes.families.networks.joining import Joining, Slices, mean_of
from fedloom.names import listed
from fedloom.plain import updates as update_files
from fedloom.plain.artifacts import Artifact
from fedloom.plain.model import SharedNetwork, checked
from fedloom.plain.run_log import RunLog
from fedloom.plain.updates import State
from fedloom.plain.weights import given_shares

_MEMORY, _WEIGHTS = "aggregation.memory", "state_dict.safetensors"
_OF_CHANGES = ("fedadam", "custom")  # the others give the same from whole weights


def aggregate(
    updates: Sequence[Artifact],
    model: Artifact | None,
    weights: Artifact | None,
    shares: Mapping[str, float] | None,
    rule: str,
    *,
    new_model: Artifact,
    run: RunLog,
) -> None:
    federation = checked(aggregation=document.parse(rule, "rule"))
    saved = update_files.of_sites(updates)
    rows = {site: None if weights or shares else update.rows for site, update in saved.items()}
    given = given_shares(weights, shares, update_files.sizes(rows)).shares
    counted = {site: share for site, share in given.items() if share.weight}
    saved, out = {site: saved[site] for site in counted}, Path(new_model.path)

    with tempfile.TemporaryDirectory() as scratch:
        ours = _own_kind(model, saved, Path(scratch, "model"))
        if ours:
            layout, start, round = ours.part.layout, ours.vector(), ours.round + 1
            frozen = card.frozen_file(ours.folder, card.GLOBAL)
            like = safetensors.torch.load_file(frozen) if layout.frozen else {}
        else:
            like = update_files.read_state(model.path) if model else _plainest(saved)
            layout, round = update_files.layout_of(like), _rounds_of(model) + 1
            start = update_files.vector_of(like, layout, "the model")
            if not model:
                start = _no_start(start, federation, counted)
        # On disk, so that memory does not grow with the sites.
        changes = np.memmap(
            Path(scratch, "changes"), layout.dtype, "w+", shape=(len(saved), len(start))
        )
        for row, (site, update) in zip(changes, saved.items(), strict=True):
            row[:] = _checked(site, update_files.read_state(update.path), layout, like) - start

        def slices(sites: list[str]) -> Iterator[Slices]:
            numbers = [list(saved).index(site) for site in sites]
            for at in range(0, layout.length, SLICE):
                yield (np.asarray(changes[number, at : at + SLICE]) for number in numbers)

        kept = Path(model.path, _MEMORY) if model else None
        joining = Joining(
            federation.aggregation,
            federation.folder,
            round,
            layout,
            counted,
            model=start.copy,
            mean=lambda: mean_of(slices(list(counted)), list(counted.values())),
            updates=slices,
            memory=safetensors.numpy.load_file(kept) if kept and kept.is_file() else {},
        )
        vector = start + np.concatenate(list(joining.change()))
        if not np.isfinite(vector).all():
            raise InputError("The updates would give a model with NaN or infinity.")
        if ours:
            ours.followed_by(vector, out)
        else:
            _save_state(like, layout, vector, round, out)
    if joining.memory:
        arrays = {name: np.asarray(values, order="C") for name, values in joining.memory.items()}
        safetensors.numpy.save_file(arrays, out / _MEMORY)
    new_model.metadata.update(round=round, sites=len(counted), model_hash=card.vector_hash(vector))
    run.metrics({"sites_present": len(counted)}, round)
    run.folder(str(out), f"models/round-{round}")


def _own_kind(
    model: Artifact | None, saved: Mapping[str, update_files.SavedUpdate], scratch: Path
) -> SharedNetwork | None:
    """With no model, the first one that `train_locally` made is made again."""
    headers = [update.header for update in saved.values() if update.header]
    if model and (headers or SharedNetwork.lies_in(model.path)):
        found = SharedNetwork.read(model.path)
    elif headers:
        update_files.require_one_start(saved, None)
        found = SharedNetwork.first(headers[0].blueprint, scratch)
        if found.card.hash != headers[0].start:
            raise InputError("Give model, the one that these updates were trained from.")
    else:
        return None
    update_files.require_one_start(saved, found)
    return found


def _plainest(saved: Mapping[str, update_files.SavedUpdate]) -> State:
    """The result has a wrapper's names only if every update has."""
    for update in saved.values():
        state = update_files.read_state(update.path)
        if all(name == rest for name, rest in update_files.bare(state).items()):
            break
    return state


def _no_start(like: NDArray[Any], federation: Federation, shares: Mapping[str, Share]) -> Any:
    if federation.aggregation.type in _OF_CHANGES or any(x.scale != 1 for x in shares.values()):
        raise InputError(
            "Give model, the weights that the sites began with: this rule, or an update that is "
            "to be shortened, works on changes."
        )
    return np.zeros_like(like)


def _checked(site: str, state: State, layout: Layout, like: State) -> NDArray[Any]:
    """What is not averaged must be as in the model, or tied to something that is."""
    whose = f"the update of '{site}'"
    vector = update_files.vector_of(state, layout, whose)
    if not np.isfinite(vector).all():
        raise InputError(
            f"There is NaN or infinity in {whose}. weigh_updates leaves such a one out."
        )
    own, fixed = (storable(update_files.unwrapped(x, layout)) for x in (state, like))
    averaged = layout.split(vector).keys()

    def is_known(name: str) -> bool:
        twins = [fixed[name]] if name in fixed else [*fixed.values(), *map(own.get, averaged)]
        return any(x is not None and torch.equal(x.to(own[name].dtype), own[name]) for x in twins)

    if strange := [name for name in own if name not in averaged and not is_known(name)]:
        raise InputError(
            f"In {whose}, {listed(strange[:5])} is not in the model, "
            "or is frozen there and was changed."
        )
    return vector


def _save_state(like: State, layout: Layout, vector: NDArray[Any], round: int, out: Path) -> None:
    """In the types that it came in. With no code to build the module, it has no pyfunc flavour."""
    state = {name: t.to_dense().contiguous().clone() for name, t in like.items()}
    for name, values in layout.split(vector).items():
        place, mean = as_real(state[name]), torch.from_numpy(values)
        place.detach().copy_(mean if place.is_floating_point() else mean.round())
    out.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(state, out / _WEIGHTS)
    described = {"flavors": {"state_dict": {"file": _WEIGHTS}}, "metadata": {"round": round}}
    (out / "MLmodel").write_text(
        yaml.safe_dump(described | {"model_uuid": card.vector_hash(vector)[:32]})
    )


def _rounds_of(model: Artifact | None) -> int:
    """Of a state dict, how many aggregations have made it."""
    if model is None or not Path(model.path, _WEIGHTS).is_file():
        return 0
    described = Path(model.path, "MLmodel")
    found = yaml.safe_load(described.read_bytes()) if described.is_file() else {}
    return int(found.get("metadata", {}).get("round", 0))
