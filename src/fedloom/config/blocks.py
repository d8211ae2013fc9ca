"""The blocks of the federation file for a party, for MLflow and for privacy."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from fedloom import limits
from fedloom.config.epsilon import Epsilon, Range
from fedloom.config.files import FileFormat
from fedloom.config.kubernetes import Kubernetes
from fedloom.config.learning import Model
from fedloom.config.values import Name, Source, Text, Texts
from fedloom.frozen import Frozen

OPT_OUT = "privacy: {secure_aggregation: false}"
KEYED = "privacy: {matching: keyed}"


class Member(Frozen):
    key: str | None = None
    kubernetes: Kubernetes = Field(default_factory=Kubernetes)


class Coordinator(Member):
    site: Name | None = None  # whose organisation also coordinates


class Site(Member):
    data: Source | None = None  # another organisation's copy of the file need not know it
    ignore: Texts | None = None
    columns: Texts | None = None
    format: FileFormat | None = None
    max_rows: PositiveInt | None = None
    model: Model | None = None
    weight: float | None = Field(None, ge=0.001, le=1)
    # These three count only in the site's own copy of the file.
    max_epsilon: float | None = Field(None, gt=0)
    max_total_epsilon: float | None = Field(None, gt=0)
    ledger: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, value: Any) -> Any:
        if isinstance(value, dict | Site):
            return value
        return {} if value is None else {"data": value}


class Mlflow(Frozen):
    uri: Text | None = None
    experiment: Text | None = None
    model: Text | None = None
    alias: str | None = Field(None, pattern=r"^[\w-]+$")
    require: dict[Text, float] = Field(default_factory=dict)  # the worst that may take the alias
    trial: bool = False  # the run is logged, but its model is not registered
    promote: bool = True  # False leaves the alias to the component `promote`

    @model_validator(mode="after")
    def _guards_an_alias(self) -> Self:
        if self.require and not self.alias:
            raise ValueError("require says which model may take the alias, so it needs alias")
        return self

    @field_validator("alias")
    @classmethod
    def _not_reserved(cls, alias: str | None) -> str | None:
        if alias and (alias.lower() == "latest" or (alias[0] in "vV" and alias[1:].isdigit())):
            raise ValueError("MLflow reserves the aliases latest, v1, v2 and so on")
        return alias


class Privacy(Frozen):
    secure_aggregation: bool = True
    min_sites: int | None = Field(None, ge=2, le=10)  # of real weight, in a secure sum
    epsilon: Epsilon | None = None
    delta: float = Field(1e-5, ge=1e-9, le=1e-3)
    ranges: dict[Text, Range] = Field(default_factory=dict, max_length=limits.MAX_COLUMNS)
    matching: Literal["private", "keyed"] = "private"
    label_epsilon: float = Field(3.0, ge=0.01, le=100)  # of all asks of one site without labels
    label_holders: Texts = ()  # if given, no other site may bring labels
