"""Kinds of value that several keys of the federation file share."""

import os
import re
import unicodedata
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainValidator

_REFERENCE = re.compile(r"(.+\.py|[^\W\d]\w*(\.\w+)*):[^\W\d]\w*")
_UNITS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


def is_reference(value: object) -> bool:
    """Whether `value` names a function, as `file.py:name` or `package.module:name`."""
    return isinstance(value, str) and _REFERENCE.fullmatch(value) is not None


def is_hook(value: object) -> bool:
    return callable(value) or is_reference(value)


def _hook(value: Any) -> Any:
    if is_hook(value):
        return value
    raise ValueError("expected a function, as file.py:name or package.module:name")


def checked_name(value: Any) -> str:
    name = unicodedata.normalize("NFC", str(value)).strip()
    # Persian, Indic scripts and emoji need the two invisible joiners.
    if not 0 < len(name) <= 100 or not re.sub("[\u200c\u200d]", "", name).isprintable():
        raise ValueError("a name has 1 to 100 printable characters")
    if name.startswith(".") or re.search(r"[/\\]", name):
        raise ValueError("a name is not a path: it has no / or \\ and does not start with a dot")
    return name


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([a-z]*)", value.strip())
    if match is None or match[2] not in _UNITS:
        raise ValueError("expected a time such as 90s, 30m or 2h")
    return float(match[1]) * _UNITS[match[2]]


def _source(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if (isinstance(value, str) and value) or callable(value) or hasattr(value, "iloc"):
        return value
    raise ValueError("expected a path, an address, a DataFrame or package.module:loader")


def _text(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return str(value) if isinstance(value, int) else value  # a DataFrame's columns may be numbers


def _list(value: Any) -> Any:
    if value is None:
        return ()
    return (value,) if isinstance(value, str | int) else value


Hook = Annotated[str | Callable[..., Any], PlainValidator(_hook, json_schema_input_type=str)]
Name = Annotated[str, BeforeValidator(checked_name)]
Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0)]
Source = Annotated[Any, BeforeValidator(_source)]
Text = Annotated[str, BeforeValidator(_text), Field(min_length=1)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_list)]
