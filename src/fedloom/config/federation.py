"""The keys of the federation file."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from fedloom import limits
from fedloom.config import fitting
from fedloom.config.blocks import Coordinator, Member, Mlflow, Privacy, Site
from fedloom.config.files import FileFormat
from fedloom.config.kubernetes import Kubernetes
from fedloom.config.learning import OF_ONE_LABEL, Aggregation, Model, Recipe, Task, Training
from fedloom.config.reporting import ReportBy, Threshold
from fedloom.config.values import Hook, Name, Seconds, Source, Text, Texts, is_hook
from fedloom.errors import InputError
from fedloom.frozen import Frozen
from fedloom.methods.weighting import RULES
from fedloom.names import COORDINATOR, listed
from fedloom.storage import is_url

ModeName = Literal["horizontal", "vertical", "hybrid"]


class Federation(Frozen):
    name: Name
    mode: ModeName = "horizontal"
    task: Task = "classification"
    label: Text | None = None
    labels: Texts = Field((), max_length=limits.MAX_COLUMNS)  # where `label` is a list
    classes: dict[Text, Texts] = Field({}, max_length=limits.MAX_CLASSES)  # the labels of each
    id: Text | None = None
    ignore: Texts = ()
    columns: Texts = ()
    format: FileFormat = Field(default_factory=FileFormat)
    sites: dict[Name, Site] = Field(min_length=1, max_length=limits.MAX_SITES)
    coordinator: Coordinator = Field(default_factory=Coordinator)

    model: Model = Field(default_factory=Model)
    training: Training = Field(default_factory=Training)
    rounds: PositiveInt = 20
    patience: int = Field(5, ge=0)
    seed: int = Field(0, ge=0)
    validation: float = Field(0.15, ge=0, le=0.9)
    test: Source | None = None
    start_from: Text | None = None
    compare_alone: bool = False
    personalise: bool = False
    folds: int | None = Field(None, ge=2, le=20)
    threshold: Threshold = Field(default_factory=Threshold)
    report_by: ReportBy = Field(default_factory=dict)
    precision: Literal["float32", "float64"] = "float32"
    device: str = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    threads: PositiveInt = 1

    weighting: Any = "contribution"  # a name in RULES, or a Hook
    aggregation: Aggregation = Field(default_factory=Aggregation)
    pair_threshold: float | None = Field(None, ge=0)

    privacy: Privacy = Field(default_factory=Privacy)
    share_labels: bool = False
    share_models: bool | None = None  # None: the runner decides
    scores_to: Texts = ()

    quorum: PositiveInt | None = None
    deadline: Seconds = 3600.0
    wait: Seconds = 3600.0
    exchange: Text | None = None
    mlflow: Mlflow = Field(default_factory=Mlflow)
    keep_models: Literal["best", "all"] = "best"
    kubernetes: Kubernetes = Field(default_factory=Kubernetes)

    folder: str = ""  # where the file lies; filled in when it is read
    fold: int | None = None  # which of `folds` this training holds out; filled in by the runner
    made_keys: bool = False  # the file listed none; filled in with those that were made for it

    @model_validator(mode="before")
    @classmethod
    def _default_weighting(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and keys.get("mode") == "vertical":
            return {"weighting": "equal", **keys}
        return keys

    @model_validator(mode="before")
    @classmethod
    def _several_labels(cls, keys: Any) -> Any:
        if isinstance(keys, dict) and isinstance(names := keys.get("label"), list | tuple):
            return keys | (
                {"label": names[0]} if len(names) == 1 else {"label": None, "labels": names}
            )
        return keys

    @model_validator(mode="before")
    @classmethod
    def _no_test_without_a_whole_model(cls, keys: Any) -> Any:
        training = keys.get("training") if isinstance(keys, dict) else None
        is_split = isinstance(training, dict | Training) and dict(training).get("local")
        return keys | {"test": None} if is_split else keys

    @model_validator(mode="before")
    @classmethod
    def _default_model(cls, keys: Any) -> Any:
        privacy = keys.get("privacy") if isinstance(keys, dict) else None
        if isinstance(privacy, dict | Privacy) and dict(privacy).get("epsilon"):
            return {"model": "additive", **keys}
        return keys

    @field_validator("classes", mode="before")
    @classmethod
    def _names_alone(cls, given: Any) -> Any:
        return dict.fromkeys(map(str, given)) if isinstance(given, list | tuple) else given

    @field_validator("weighting")
    @classmethod
    def _known_rule(cls, rule: Any) -> Any:
        if not is_hook(rule) and str(rule) not in RULES:
            raise ValueError(f"expected one of {', '.join(RULES)}, or file.py:function")
        return rule

    @field_validator("sites", mode="wrap")
    @classmethod
    def _distinct_sites(cls, given: Any, validate: Any) -> dict[str, Site]:
        sites = validate(given)
        if len(sites) < len(given):
            raise ValueError("two sites have the same name but for spaces or accents")
        if COORDINATOR in sites:
            raise ValueError(f"no site may be named {COORDINATOR}")
        # One order everywhere, so that the order in the file changes nothing.
        return dict(sorted(sites.items()))

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        fitting.check(self)
        return self

    @property
    def has_site_copies(self) -> bool:
        """Whether each site ends with a model of its own."""
        return self.personalise or bool(self.training.local)

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.labels or ((self.label,) if self.label else ())

    @property
    def against_shaped_target(self) -> str | None:
        keys = {
            f"mode: {self.mode}": self.uses_ids,
            "model: trees": self.model.type == "trees",
            "privacy.epsilon": self.is_private,
            "classes": self.classes,
            "threshold": self.threshold != Threshold(),
            "report_by": self.report_by,
            "folds": self.folds,
        }
        return next((key for key, given in keys.items() if given), None)

    @property
    def keys_of_networks(self) -> list[str]:
        named = [f"training.{key}" for key, value in self.training if value is not None]
        return named + [f"aggregation: {self.aggregation.type}"] * (self.aggregation.type != "mean")

    @property
    def suits_trees(self) -> bool:
        """Whether no key but `model` speaks against them."""
        return self.has_global_model and self.has_one_label and not self.keys_of_networks

    @property
    def may_grow_trees(self) -> bool:
        """With no `model`, the data and `start_from` decide in set-up."""
        left_open = "model" not in self.model_fields_set
        return self.suits_trees and (left_open or self.model.type == "trees")

    @property
    def surveys_columns(self) -> bool:
        """Whether set-up sums a histogram of each column, for trees' bins or for knots."""
        knotted = self.has_global_model and self.model.type == "additive" and not self.is_private
        return self.may_grow_trees or knotted

    @property
    def rules(self) -> dict[str, Hook]:
        """The user's own, by key."""
        named = {"weighting": self.weighting, "aggregation": self.aggregation.rule}
        return {key: rule for key, rule in named.items() if is_hook(rule)}

    @property
    def has_one_label(self) -> bool:
        """As far as the file says. Arrays and loaders may show otherwise in set-up."""
        return self.task in OF_ONE_LABEL and not self.labels

    @property
    def reports_in_full(self) -> bool:
        """Whether the held-out sums allow intervals, curves and groups."""
        return self.has_one_label and not self.is_private

    def of_folds(self) -> list[Self]:
        """The trainings that cross-validate this one."""
        folds = range(1, (self.folds or 0) + 1)
        return [self.model_copy(update={"fold": fold, "test": None}) for fold in folds]

    @property
    def members(self) -> dict[str, Member]:
        return {COORDINATOR: self.coordinator, **self.sites}

    @property
    def has_one_owner(self) -> bool:
        """Whoever makes all parties' keys can read all messages, so no site has a secret."""
        return self.made_keys or not any(member.key for member in self.members.values())

    @property
    def uses_ids(self) -> bool:
        """Whether sites match their rows by ID, and route gradients for them."""
        return self.mode != "horizontal"

    @property
    def matches_privately(self) -> bool:
        return self.uses_ids and self.privacy.matching == "private"

    @property
    def hides_labels(self) -> bool:
        """From any site that turns out to lack them."""
        return not (self.has_global_model or self.share_labels)

    @property
    def may_have_partners(self) -> bool:
        return self.hides_labels and {*self.privacy.label_holders} != {*self.sites}

    @property
    def has_global_model(self) -> bool:
        """Whether all sites have the same columns and the label, and train one model."""
        return self.mode != "vertical"

    @property
    def is_private(self) -> bool:
        """Whether all that leaves a site is under one epsilon."""
        return self.privacy.epsilon is not None

    @property
    def sums_securely(self) -> bool:
        """A sum of one site hides nothing, and vertical sites send no updates."""
        return self.privacy.secure_aggregation and self.has_global_model and len(self.sites) > 1

    @property
    def min_sites(self) -> int:
        """With three in a sum, a site that helps the coordinator still sees no other alone."""
        return self.privacy.min_sites or (3 if len(self.sites) > 3 else 2)

    @property
    def needed(self) -> int:
        """How many sites a round needs."""
        return max(self.quorum or len(self.sites) // 2 + 1, self.min_sites * self.sums_securely)

    @property
    def recipe(self) -> Recipe:
        vertical = not self.has_global_model
        recipe = self.training.recipe(self.task, model=self.model.type, vertical=vertical)
        # Corrections cancel in a weighted mean, and in nothing else.
        cancel = self.aggregation.type == "mean" and not self.is_private
        return recipe if cancel else replace(recipe, correct_drift=False)

    @property
    def prefers_newton(self) -> bool:
        """Whether Newton's method solves for the model, unless that turns out too wide."""
        return (
            self.has_global_model
            and self.model.is_linear
            and not self.is_private
            and self.training.is_default
            and self.has_one_label
            # The other ways, and the ablation rule, compare models that sites have trained.
            and self.aggregation.type == "mean"
            and self.weighting != "ablation"
        )

    def site(self, name: str) -> Site:
        if name not in self.sites:
            raise InputError(f"There is no site '{name}'. The sites are {listed(self.sites)}.")
        return self.sites[name]

    def member(self, name: str) -> Member:
        return self.coordinator if name == COORDINATOR else self.site(name)

    def with_data(self, sources: Mapping[str, Any]) -> Self:
        """With other data for the sites that are named."""
        changed = {n: self.site(n).model_copy(update={"data": data}) for n, data in sources.items()}
        return self.model_copy(update={"sites": self.sites | changed})

    def model_of(self, site: str) -> Model:
        return self.site(site).model or self.model

    def locate(self, path: str) -> str:
        """A path of the file, which counts from the file's folder, as one that works anywhere."""
        if is_url(path):
            return path
        return os.path.normpath(Path(self.folder, Path(path).expanduser()).absolute())

    def for_runner(self, *, resident: bool) -> Self:
        """Sites that run apart keep their vertical models to themselves, unless told otherwise."""
        if self.has_global_model or self.share_models is not None:
            return self
        return self.model_copy(update={"share_models": not resident})
