"""The Model that goes from step to step: an MLflow model folder, with its settings and round."""

import hashlib
import json
import logging
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.numpy
from numpy.typing import NDArray

from fedloom import modes, threads
from fedloom.config import loading
from fedloom.config.federation import Federation
from fedloom.data.schema import Features, Target
from fedloom.data.schema.comparison import giveaway_notes
from fedloom.errors import InputError
from fedloom.frozen import Frozen
from fedloom.models import card
from fedloom.models.card import ModelCard, Part
from fedloom.modes.agreeing import agree
from fedloom.names import COORDINATOR, listed
from fedloom.parties import reading
from fedloom.parties.party import Role
from fedloom.parties.registration import check_own_code
from fedloom.tracking import packaging

log = logging.getLogger("fedloom")
Keys = dict[str, Any]
_STATE = "fedloom.plain.json"
_FIXED = ("model", "task", "precision")  # once there is a model
_OF_DATA = ("name", "mode", "label", "classes", "id", "ignore", "columns", "format", "validation")
_KEYS = (*_OF_DATA, *_FIXED, "training", "seed", "device", "threads")
_NETWORKS = ("linear", "mlp", "custom")


class Blueprint(Frozen):
    """All that a first model is made from."""

    settings: Keys
    features: Features
    target: Target

    @property
    def columns(self) -> str:
        """Equal where the same weights mean the same."""
        both = self.model_dump_json(include={"features", "target"})
        return hashlib.sha256(both.encode()).hexdigest()


class _State(Frozen):
    settings: Keys
    round: int


def given_settings(settings: Mapping[str, Any] | None, **named: str) -> Keys:
    def number(text: str) -> float:  # KFP turns every number into a float
        return int(value) if (value := float(text)).is_integer() else value

    keys: Keys = json.loads(json.dumps(settings or {}), parse_float=number)
    if strange := [key for key in keys if key not in _KEYS]:
        raise InputError(f"settings has {listed(strange)}, but takes only {', '.join(_KEYS)}.")
    return keys | {key: value for key, value in named.items() if value}


def federation_of(settings: Keys, data: Mapping[str, str | None]) -> Federation:
    keys = {"name": "model", "mode": "hybrid" if settings.get("id") else "horizontal", **settings}
    keys |= {"sites": dict(data), "privacy": {"secure_aggregation": False}}
    asked = loading.load(keys=keys)
    if not asked.has_global_model or asked.model.type not in _NETWORKS:
        raise InputError(
            "Plain components train one network for all sites: linear, mlp or your own. "
            "For other models, and for vertical mode, use fedloom.pipelines.train."
        )
    if asked.training.correct_drift:
        raise InputError("training.correct_drift needs a site's last round, which no task has.")
    if asked.training.local:
        raise InputError("training.local needs a site's last round, which no task has.")
    threads.use(asked.threads)
    # This also rules out trees and Newton's method, whose updates are no weights.
    training = asked.training.model_copy(update={"correct_drift": False})
    return asked.model_copy(update={"training": training})


def checked(**keys: Any) -> Federation:
    """For keys that need no sites, with the messages that a federation file would get."""
    return loading.load(keys={"name": "any", "sites": {"any": None}, **keys})


def agreed(
    settings: Keys, federation: Federation, sites: Iterable[tuple[str, reading.SiteRows]]
) -> Blueprint:
    """The columns, scaling and classes of these sites together."""
    registrations = {}
    for name, site in sites:
        registrations[name], _ = modes.assembly(federation).describe(federation, name, site)
        check_own_code(federation, name)
    found = agree(federation, registrations)
    _require_one_label(found.target)
    notes = [note for given in registrations.values() for note in given.notes]
    for note in (*notes, *found.notes, *giveaway_notes(found.giveaways)):
        log.warning("%s", note)
    return Blueprint(settings=settings, features=found.features or Features(), target=found.target)


def _require_one_label(target: Target) -> None:
    if target.shaped:
        raise InputError(
            "Plain components need one label a row. For other targets, use fedloom.pipelines.train."
        )


@dataclass(frozen=True)
class SharedNetwork:
    folder: Path
    card: ModelCard
    settings: Keys
    round: int  # how many have made it

    @staticmethod
    def lies_in(path: str) -> bool:
        return Path(path, card.CARD).is_file()

    @classmethod
    def read(cls, path: str) -> Self:
        """Also a model that a sealed training published."""
        if not cls.lies_in(path):
            raise InputError(
                f"{path} is no fedloom model, which says how to encode the rows. Give the model "
                "of register_ids, aggregate_updates or publish."
            )
        folder = Path(path)
        found = card.read_card(folder)
        part = found.parts.get(card.GLOBAL)
        if part is None or part.type not in _NETWORKS:
            kind = f"of type {part.type}" if part else "vertical"
            raise InputError(f"The model is {kind}. Plain components need linear, mlp or your own.")
        _require_one_label(found.target)
        if (folder / _STATE).is_file():
            state = _State.model_validate_json((folder / _STATE).read_bytes())
            return cls(folder, found, state.settings, state.round)
        settings: Keys = found.model_dump(include={"name", "mode", "id", "label"})
        spec: Keys = {"type": part.type, "hidden": part.hidden}
        if part.type == "custom":  # only its name: the code is loaded from the folder
            spec["factory"] = part.factory or "pickled:factory"
        settings |= {"model": spec, "task": found.target.task, "precision": part.layout.dtype}
        reads = part.reading.model_dump(mode="json", exclude_defaults=True)
        return cls(folder, found, settings | {"columns": part.columns, "format": reads}, 0)

    @classmethod
    def first(cls, blueprint: Blueprint, folder: Path) -> Self:
        from fedloom.models.torch import probing, saving  # these need torch
        from fedloom.parties import networks

        features, target = blueprint.features, blueprint.target
        federation = federation_of(blueprint.settings, {"any": None})
        role, request = Role(COORDINATOR, federation), reading.request(federation, None)
        network = networks.build(role, federation.model, features, target, federation.seed)
        vector = network.vector()
        probing.with_made_up_rows(network, features, networks.hook(role, "metrics"))
        folder.mkdir(parents=True, exist_ok=True)
        part = saving.save_part(
            folder,
            card.GLOBAL,
            network,
            vector,
            spec=federation.model,
            code_from=federation.folder,
            features=features,
            columns=tuple(request.columns),
            reading=request.format,
            weight=1.0,
        )
        named = federation.model_dump(include={"name", "mode", "id", "label"})
        made = ModelCard(**named, target=target, parts={card.GLOBAL: part})
        return cls(folder, made, blueprint.settings, 0)._packaged()

    @property
    def part(self) -> Part:
        return self.card.parts[card.GLOBAL]

    @property
    def blueprint(self) -> Blueprint:
        features, target = self.part.features, self.card.target
        return Blueprint(settings=self.settings, features=features, target=target)

    def vector(self) -> NDArray[Any]:
        return card.read_vector(self.folder, card.GLOBAL, self.part)

    def settings_under(self, changes: Keys) -> Keys:
        if fixed := [k for k in _FIXED if k in changes and changes[k] != self.settings.get(k)]:
            raise InputError(f"settings has {listed(fixed)}, which the model has already settled.")
        blocks = {
            key: self.settings[key] | block
            for key, block in changes.items()
            if isinstance(block, dict) and key in ("training", "format") and self.settings.get(key)
        }
        return self.settings | changes | blocks

    def followed_by(self, vector: NDArray[Any], folder: Path) -> Self:
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)
        tensors = self.part.layout.split(vector)
        safetensors.numpy.save_file(tensors, card.weights_file(folder, card.GLOBAL))
        part = self.part.model_copy(update={"hash": card.vector_hash(vector)})
        made = self.card.model_copy(update={"parts": {card.GLOBAL: part}})
        return type(self)(folder, made, self.settings, self.round + 1)._packaged()

    def _packaged(self) -> Self:
        state = _State(settings=self.settings, round=self.round)
        for name, content in {card.CARD: self.card, _STATE: state}.items():
            (self.folder / name).write_text(content.model_dump_json(indent=1), encoding="utf-8")
        packaging.package(self.folder)
        return self
