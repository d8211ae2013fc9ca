"""The `format:` block, which settles what a data file leaves ambiguous."""

import codecs
from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator

from fedloom.config.values import Text, Texts
from fedloom.errors import InputError
from fedloom.frozen import Frozen


class FileFormat(Frozen):
    decimal: Literal[".", ","] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    delimiter: str | None = Field(None, pattern=r'^[^\w"\r\n\x00\x80-\U0010ffff]$')
    encoding: Text | None = None
    sheet: Text | None = None
    categories: Texts = ()  # columns read as categories, whatever their cells look like
    missing: Texts = Field((), max_length=100)  # further spellings of a missing value, such as -999

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str | None) -> str | None:
        try:
            codecs.encode("", encoding or "utf-8").decode(encoding or "utf-8")
        except (LookupError, TypeError, AttributeError):
            raise ValueError("expected an encoding such as utf-8 or cp1252") from None
        return encoding

    @classmethod
    def parse(cls, settings: Iterable[str]) -> Self:
        """From `KEY=VALUE` on a command line. A key that takes a list may be repeated."""
        options: dict[str, Any] = {}
        for name, _, value in (setting.partition("=") for setting in settings):
            if name not in cls.model_fields:
                raise InputError(f"No format option '{name}'; try {', '.join(cls.model_fields)}.")
            is_list = cls.model_fields[name].default == ()
            options[name] = (*options.get(name, ()), value) if is_list else value
        try:
            return cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InputError(f"format.{fault['loc'][0]}: {fault['msg']}.") from None

    def over(self, base: "FileFormat") -> "FileFormat":
        """These options, with those of `base` where none is given here."""
        return base.model_copy(update=self.model_dump(exclude_defaults=True))
