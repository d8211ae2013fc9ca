"""The base of every typed value that is parsed from a file or a message."""

from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    # Building validators on first use keeps a cold step from paying for types it never reads.
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )
