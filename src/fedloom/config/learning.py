"""The keys that say what is trained and how: `model`, `training` and `aggregation`."""

from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from fedloom import limits
from fedloom.config.values import Hook, Text, Texts, is_hook
from fedloom.frozen import Frozen
from fedloom.methods import schedule

Task = Literal["classification", "regression", "multilabel", "segmentation", "survival", "custom"]
OF_ONE_LABEL = ("classification", "regression")  # unless the data has more
ModelType = Literal["trees", "additive", "linear", "mlp", "custom"]
Family = Literal["networks", "private", "trees"]
OPTIMIZERS = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW", "rmsprop": "RMSprop"}
_OF_NETWORKS = ("type", "hidden", "factory")
_Weight = Annotated[float, Field(ge=1e-4, le=1e4)]


class Model(Frozen):
    type: ModelType = "linear"
    hidden: tuple[PositiveInt, ...] = Field((), max_length=100)
    factory: Hook | None = None
    # Of trees. A key left out gets its value once the classes are known.
    max_depth: int | None = Field(None, ge=1, le=14)
    learning_rate: float | None = Field(None, gt=0, le=1)
    lambda_l2: float | None = Field(None, ge=0, le=1e12)
    min_data_in_leaf: int | None = Field(None, ge=1, le=limits.MAX_ROWS)
    class_weight: Literal["balanced"] | dict[Text, _Weight] | None = None
    monotone_constraints: dict[Text, Literal[-1, 0, 1]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value, str) and ":" not in value:
            if value not in ("trees", "additive", "linear", "mlp"):
                raise ValueError(
                    "expected trees, additive, linear, mlp, file.py:factory or module:factory"
                )
            value = {"type": value}
        elif hasattr(value, "state_dict") and not isinstance(value, type):
            raise ValueError("pass a function that builds the model, not the model itself")
        elif not isinstance(value, dict | Model):
            value = {"type": "custom", "factory": value}
        if isinstance(value, dict) and value.get("type") == "mlp":
            value = {"hidden": (128, 64), **value}
        return value

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        if bool(self.hidden) != (self.type == "mlp"):
            raise ValueError("hidden lists the layer sizes of type: mlp, and needs at least one")
        if (self.factory is not None) != (self.type == "custom"):
            raise ValueError("name your own model as model: file.py:factory")
        given = [key for key, value in self if value is not None and key not in _OF_NETWORKS]
        if given and self.type != "trees":
            raise ValueError(f"{given[0]} needs type: trees")
        return self

    @property
    def is_linear(self) -> bool:
        """In its weights. The additive model differs only in how numbers are encoded."""
        return self.type in ("linear", "additive")


@dataclass(frozen=True)
class Recipe:
    """Local training with every default filled in."""

    optimizer: Hook = "sgd"
    epochs: int = 2
    min_steps: int = 20
    batch_size: int = 64
    learning_rate: float | None = 0.05  # None: the optimizer's own
    momentum: float | None = 0.9
    weight_decay: float | None = None
    decay: float = 0.9  # of the rate, from round to round
    anneal: bool = False  # the rate falls to 0 within a round
    clip: float = 2.0
    proximal: float = 0.0
    correct_drift: bool = False
    scale_embeddings: bool = False  # their gradients, to the pace of the other layers

    @property
    def sgd_rate(self) -> float:
        return self.learning_rate or 0.001  # as torch has it

    @property
    def is_plain(self) -> bool:
        """Whether a step is no more than the rate times the gradient."""
        return not (self.momentum or self.weight_decay or self.clip or self.proximal)

    def schedule(self, rows: int, round: int) -> schedule.Schedule:
        return schedule.plan(
            rows,
            batch_size=self.batch_size,
            epochs=self.epochs,
            min_steps=self.min_steps,
            scale=self.decay ** (round - 1),
            anneal=self.anneal,
        )


class Training(Frozen):
    """The `training` block. A key left out is None here and gets its value in `recipe`."""

    optimizer: Any = None
    epochs: PositiveInt | None = None
    min_steps: int | None = Field(None, ge=0)
    batch_size: PositiveInt | None = None
    learning_rate: float | None = Field(None, gt=0)
    momentum: float | None = Field(None, ge=0, lt=1)
    weight_decay: float | None = Field(None, ge=0)
    decay: float | None = Field(None, gt=0, le=1)
    anneal: bool | None = None
    clip: float | None = Field(None, ge=0)
    proximal: float | None = Field(None, ge=0)
    correct_drift: bool | None = None
    loss: Hook | None = None
    metrics: Hook | None = None
    fit: Hook | None = None
    local: Texts | None = Field(
        None, min_length=1, max_length=1000
    )  # layers that stay at the sites

    @field_validator("optimizer")
    @classmethod
    def _known_optimizer(cls, value: Any) -> Any:
        if value is None or is_hook(value):
            return value
        if str(value).lower() not in OPTIMIZERS:
            raise ValueError(f"expected {', '.join(OPTIMIZERS)} or file.py:function")
        return str(value).lower()

    @model_validator(mode="after")
    def _momentum_has_a_use(self) -> Self:
        if self.momentum is not None and self.optimizer not in (None, "sgd", "rmsprop"):
            raise ValueError("momentum belongs to the optimizers sgd and rmsprop")
        if self.correct_drift and (self.fit or self.optimizer not in (None, "sgd")):
            raise ValueError("correct_drift needs fedloom's own loop, with sgd")
        return self

    @property
    def hooks(self) -> dict[str, Hook]:
        """The user's own functions, by key."""
        named = {key: getattr(self, key) for key in ("optimizer", "loss", "metrics", "fit")}
        return {key: hook for key, hook in named.items() if is_hook(hook)}

    @property
    def is_default(self) -> bool:
        """Whether it leaves to fedloom how to train."""
        return all(value is None for key, value in self if key != "metrics")

    def recipe(self, task: Task, *, model: str, vertical: bool) -> Recipe:
        defaults: dict[str, Any] = {}
        if self.optimizer is not None:
            defaults = _AS_TORCH_HAS_IT
        elif vertical:
            defaults = _VERTICAL
        elif self.fit is None:
            defaults = _BUILT_IN.get("linear" if model == "additive" else model, {})
        if task == "regression" and self.optimizer is None and not vertical:
            defaults = {**defaults, "learning_rate": 0.01, "anneal": True}
        if self.is_default and model == "mlp" and not vertical:
            defaults = {**defaults, "correct_drift": True}
        steps = (self.optimizer, self.learning_rate, self.clip, self.correct_drift)
        if model == "custom" and not vertical and all(value is None for value in steps):
            defaults = {**defaults, "scale_embeddings": True}
        known = {field.name for field in fields(Recipe)}
        given = {key: value for key, value in self if key in known and value is not None}
        return Recipe(**{**defaults, **given})


_AS_TORCH_HAS_IT = {
    "learning_rate": None,
    "momentum": None,
    "decay": 1.0,
    "clip": 0.0,
    "min_steps": 0,
}
# These are cheap to train, and on a cluster a round is dear.
_BUILT_IN: dict[str, dict[str, Any]] = {
    "linear": {"learning_rate": 0.1, "min_steps": 50, "anneal": True, "correct_drift": True},
    "mlp": {"learning_rate": 0.03, "min_steps": 30, "epochs": 4},
}
_VERTICAL = {
    **_AS_TORCH_HAS_IT,
    "optimizer": "adam",
    "learning_rate": 0.003,
    "anneal": True,
    "min_steps": 50,
}


class Aggregation(Frozen):
    type: Literal["mean", "median", "trimmed_mean", "multi_krum", "fedadam", "custom"] = "mean"
    rule: Hook | None = None
    share: float = Field(0.2, ge=0, lt=0.5)  # of sites to trim at each end, or for Krum to drop
    learning_rate: float = Field(0.03, gt=0)  # of FedAdam

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if is_hook(value):
            return {"type": "custom", "rule": value}
        return {"type": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _fits_type(self) -> Self:
        if (self.rule is not None) != (self.type == "custom"):
            raise ValueError("name your own rule as aggregation: file.py:function")
        return self
