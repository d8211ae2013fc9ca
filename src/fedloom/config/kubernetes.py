"""The `kubernetes` block: what a party's pods are given."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from fedloom.config.values import Text
from fedloom.frozen import Frozen

SECRET_FOLDER = "/etc/fedloom/secret"
CA_FOLDER = "/etc/fedloom/ca"
# KFP's launcher shares a pod's variables and would use AWS_* itself, so those travel with this.
ENV_DISGUISE = "FEDLOOM_ENV_"

_CREDENTIAL = re.compile(
    r"FEDLOOM_KEY|.*(SECRET|PASSWORD|TOKEN|(ACCESS|ACCOUNT|API|PRIVATE|SAS|SECRET)_KEY)", re.I
)


def _like(pattern: str, expected: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"expected {expected}")
        return value

    return check


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


_Plain = Annotated[str, BeforeValidator(_plain)]
# KFP names a volume after its Secret, ConfigMap or claim, and a volume's name has no dot.
OBJECT_NAME = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_ObjectName = Annotated[
    str, AfterValidator(_like(OBJECT_NAME, "a name of up to 63 lower-case letters, digits and -"))
]
_Variable = Annotated[str, AfterValidator(_like(r"[A-Za-z_][A-Za-z0-9_]*", "a variable's name"))]
_Cpu = Annotated[_Plain, AfterValidator(_like(r"(\d*\.)?\d+|\d+m", "cores, such as 2 or 500m"))]
_Memory = Annotated[
    _Plain, AfterValidator(_like(r"\d+[MGT]i?", "a whole size with its unit, such as 8Gi"))
]
_Folder = Annotated[str, AfterValidator(_like(r"/[^/].*", "an absolute path, such as /data"))]


class Toleration(Frozen):
    key: Text | None = None
    operator: Literal["Equal", "Exists"] | None = None
    value: _Plain | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = Field(None, alias="tolerationSeconds")


class Kubernetes(Frozen):
    image: Text | None = None
    pull_secret: Text | None = None
    env: dict[_Variable, _Plain] = Field(default_factory=dict)
    secret: _ObjectName | None = None
    ca: _ObjectName | None = None  # a ConfigMap of PEM certificates
    pvc: _ObjectName | None = None
    mount: _Folder | None = None  # of `pvc`; by default the top folder of the party's data
    exchange_pvc: _ObjectName | None = None
    cpu: _Cpu | None = None
    memory: _Memory | None = None
    gpu: int = Field(0, ge=0)
    node_selector: dict[str, _Plain] = Field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()

    @field_validator("env")
    @classmethod
    def _holds_no_credential(cls, env: dict[str, str]) -> dict[str, str]:
        for name in env:
            if _CREDENTIAL.fullmatch(name):
                raise ValueError(
                    f"{name} would be readable in the compiled pipeline. "
                    "Put it in the party's Secret"
                )
        return env

    @property
    def pod_env(self) -> dict[str, str]:
        return {
            ENV_DISGUISE + name if name.startswith("AWS_") else name: value
            for name, value in self.env.items()
        }

    def over(self, base: Self) -> Self:
        """These settings, with those of `base` where none is given here. Variables add up."""
        own = {key: getattr(self, key) for key in self.model_fields_set}
        return base.model_copy(update=own | {"env": base.env | self.env})
