"""The `format:` block, which settles what a data file leaves ambiguous."""

import codecs
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator

from fedloom.config.values import Text, Texts
from fedloom.errors import InputError
from fedloom.frozen import Frozen

EVERY_COLUMN = "*"


class FileFormat(Frozen):
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    delimiter: str | None = Field(None, pattern=r'^[^\w"\r\n\x00\x80-\U0010ffff]$')
    encoding: Text | None = None
    sheet: Text | None = None
    categories: Texts = ()  # columns read as categories, whatever their cells look like
    missing: dict[Text, Texts] = Field(default_factory=dict)  # by column: what means no value

    @field_validator("missing", mode="before")
    @classmethod
    def _by_column(cls, missing: Any) -> Any:
        if isinstance(missing, dict):
            return missing
        return {} if missing in (None, [], ()) else {EVERY_COLUMN: missing}

    @field_validator("missing")
    @classmethod
    def _few_enough(cls, missing: dict[str, Any]) -> dict[str, Any]:
        if sum(map(len, missing.values())) > 100:
            raise ValueError("expected at most 100 values in all")
        return missing

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            codecs.encode("", encoding or "utf-8").decode(encoding or "utf-8")
        except LookupError, TypeError, AttributeError:
            raise ValueError("expected an encoding such as utf-8 or cp1252") from None
        return encoding

    @classmethod
    def parse(cls, settings: Iterable[str]) -> Self:
        """From `KEY=VALUE` on a command line. A list is written as in YAML, or key by key."""
        from fedloom.config import document  # a served model needs no YAML library

        options: dict[str, Any] = {"categories": [], "missing": {}}
        for name, _, value in (setting.partition("=") for setting in settings):
            if name not in cls.model_fields:
                raise InputError(f"No format option '{name}'; try {', '.join(cls.model_fields)}.")
            if name not in ("categories", "missing"):
                options[name] = value
                continue
            given = document.parse(value, f"format.{name}") if value[:1] in "[{" else value
            if name == "categories":
                options[name] += given if isinstance(given, list) else [given]
                continue
            for column, values in cls._by_column(given).items():
                more = values if isinstance(values, list) else [values]
                options[name][column] = options[name].get(column, []) + more
        try:
            return cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"format.{fault['loc'][0]}: {fault['msg']}.") from None

    @property
    def of_the_data(self) -> FileFormat:
        """What a model keeps. The rest of a format describes one file."""
        return FileFormat(dates=self.dates, missing=self.missing)

    def over(self, base: FileFormat) -> FileFormat:
        """These options, with those of `base` where none is given here."""
        given = self.model_dump(exclude_defaults=True)
        return base.model_copy(update=given | {"missing": base.missing | self.missing})
