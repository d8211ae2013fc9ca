"""The job: the settings in which all copies of a federation file must agree."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from fedloom.config import hooks
from fedloom.config.blocks import Privacy
from fedloom.config.federation import Federation
from fedloom.config.values import is_hook

Settings = dict[str, str]  # flat, with dotted keys

SECURE = "privacy.secure_aggregation"
EPSILON, PLANNED_ROUNDS = "privacy.epsilon", "privacy.rounds"
MATCHING = "privacy.matching"
_SHARED = {
    "name",
    "mode",
    "task",
    "label",
    "labels",
    "classes",
    "id",
    "model",
    "training",
    "seed",
    "validation",
    "start_from",
    "compare_alone",
    "personalise",
    "folds",
    "threshold",
    "report_by",
    "precision",
    "weighting",
    "aggregation",
    "share_labels",
    "share_models",
    "scores_to",
}
# A resume may change these.
CHANGEABLE = ("rounds", "patience", "quorum", "deadline", "keep_models", "threads")
_SHOWN = {*_SHARED, *CHANGEABLE, "ignore"}


def job(federation: Federation) -> Settings:
    """Defaults are left out, so that a key added in a later release changes no stored job."""
    settings = {"sites": _text(tuple(federation.sites))}
    for key, value in _leaves(federation, _SHARED, defaults=False):
        # A label may look like a reference too, as in `result:final`.
        is_code = key.startswith(("model.", "training.", "weighting", "aggregation.")) and is_hook(
            value
        )
        settings[key] = hooks.identity(value, federation.folder) if is_code else _text(value)
    for name, site in federation.sites.items():
        for key, value in _leaves(site, {"max_rows", "weight"}, defaults=False):
            settings[f"sites.{name}.{key}"] = _text(value)
    if federation.suits_trees and not federation.may_grow_trees:  # `linear` is then no default
        settings["model.type"] = federation.model.type
    if federation.sums_securely:  # spelt out, so that a job that lacks it is not taken for one
        settings |= {SECURE: "true", "privacy.min_sites": str(federation.min_sites)}
    if federation.matches_privately:  # likewise
        settings[MATCHING] = "private"
    if federation.hides_labels and federation.privacy.label_epsilon != Privacy().label_epsilon:
        settings["privacy.label_epsilon"] = _text(federation.privacy.label_epsilon)
    if holders := federation.privacy.label_holders:
        settings["privacy.label_holders"] = _text(tuple(sorted({*holders})))
    if federation.coordinator.site:
        settings["coordinator.site"] = federation.coordinator.site
    if federation.is_private:
        privacy = federation.privacy
        settings |= {EPSILON: str(privacy.epsilon), "privacy.delta": str(privacy.delta)}
        settings[PLANNED_ROUNDS] = str(federation.rounds)  # among which the budget is shared
        if privacy.ranges:
            settings["privacy.ranges"] = json.dumps(privacy.ranges, default=str, sort_keys=True)
    if federation.start_from and not federation.start_from.startswith("models:/"):
        settings["start_from"] = "a folder"  # its path is local
    return settings


def parameters(federation: Federation, job: Settings) -> Settings:
    """The settings as people compare them, defaults included. No path or address is among them."""
    values = dict(_leaves(federation, _SHOWN, defaults=True))
    if federation.training.fit is None and not federation.is_private:
        values |= {f"training.{key}": value for key, value in vars(federation.recipe).items()}
    if federation.prefers_newton:
        values["training.optimizer"] = "newton"  # the other keys stay, in case it is too wide
    values |= {"sites": tuple(federation.sites), "quorum": federation.needed}
    values[SECURE] = federation.sums_securely
    shown = {key: _text(value) for key, value in values.items() if value not in (None, (), {})}
    return shown | job


def fingerprint(settings: Mapping[str, str]) -> str:
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


def differences(theirs: Mapping[str, str], ours: Mapping[str, str]) -> list[str]:
    return [
        f"{key} is {ours.get(key, 'the default')} here but {theirs.get(key, 'the default')} there"
        for key in sorted({*theirs, *ours})
        if theirs.get(key) != ours.get(key)
    ]


def _leaves(
    block: BaseModel, keys: set[str] | None, *, defaults: bool
) -> Iterator[tuple[str, Any]]:
    for key, field in type(block).model_fields.items():
        value = getattr(block, key)
        if keys is not None and key not in keys:
            continue
        if isinstance(value, BaseModel):
            for inner, leaf in _leaves(value, None, defaults=defaults):
                yield f"{key}.{inner}", leaf
        elif defaults or value != field.get_default(call_default_factory=True):
            yield key, value


def _text(value: Any) -> str:
    if isinstance(value, tuple | bool | dict):
        return json.dumps(value, ensure_ascii=False)
    return str(value)
