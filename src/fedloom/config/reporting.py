"""The keys that say how a model decides and is reported on: `threshold` and `report_by`."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fedloom.config.values import Text
from fedloom.frozen import Frozen

MAX_GROUPS = 20  # of one column
_Share = Annotated[float, Field(gt=0, le=1)]


class Threshold(Frozen):
    value: float | None = Field(None, gt=0, lt=1)
    sensitivity: _Share | None = None
    specificity: _Share | None = None
    precision: _Share | None = None
    positive: Text | None = None  # the class that is flagged

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, given: Any) -> Any:
        if isinstance(given, dict) and isinstance(given.get("positive"), int | float):
            return {**given, "positive": str(given["positive"])}
        return given if isinstance(given, dict | Threshold) else {"value": given}

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if sum(value is not None for key, value in self if key != "positive") > 1:
            raise ValueError("give one of value, sensitivity, specificity and precision")
        return self

    @property
    def aim(self) -> tuple[str, float] | None:
        aims = ((key, value) for key, value in self if key not in ("value", "positive"))
        return next((aim for aim in aims if aim[1] is not None), None)

    @property
    def is_set(self) -> bool:
        return self != Threshold()


def _by_column(given: Any) -> Any:
    if isinstance(given, dict):
        return {column: edges or () for column, edges in given.items()}
    return dict.fromkeys(map(str, given if isinstance(given, list | tuple) else [given]), ())


_Edges = Annotated[
    tuple[float, ...],
    Field(max_length=MAX_GROUPS - 1),
    AfterValidator(lambda edges: tuple(sorted(set(edges)))),
]
# For each column, where its bands begin. With none given, the data decide.
ReportBy = Annotated[dict[Text, _Edges], Field(max_length=10), BeforeValidator(_by_column)]
