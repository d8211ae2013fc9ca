"""From a file, keywords and `--set` options to a valid `Federation`, or to one clear error."""

import difflib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fedloom import limits
from fedloom.config import document
from fedloom.config.federation import Federation
from fedloom.errors import InputError

_BLOCKS_WITH_A_SHORT_FORM = {"model": "type", "aggregation": "type", "threshold": "value"}
_FILLED_IN = ("folder", "fold", "made_keys")


def load(
    file: str | os.PathLike[str] | None = None,
    keys: Mapping[str, Any] | None = None,
    assignments: Sequence[str] = (),
) -> Federation:
    """`keys` go over the file's, and `assignments` such as `training.epochs=3` over both."""
    origin = "The settings" if file is None else str(file)
    settings = {} if file is None else _read(Path(file))
    for key, value in (keys or {}).items():
        # A block is merged, but `sites` and `model` are only ever meant whole.
        both_blocks = isinstance(value, Mapping) and isinstance(settings.get(key), dict)
        merge = both_blocks and key not in ("sites", "model")
        settings[key] = {**settings[key], **value} if merge else value
    for assignment in assignments:
        _assign(settings, assignment)
    for key in filter(settings.__contains__, _FILLED_IN):
        raise InputError(f"{origin}: unknown key '{key}'.")
    folder = Path.cwd() if file is None else Path(file).absolute().parent
    return validate({**settings, "folder": str(folder)}, origin)


def validate(settings: Mapping[str, Any], origin: str) -> Federation:
    try:
        return Federation.model_validate(_without_empty_keys(settings))
    except ValidationError as invalid:
        # A misspelt key also shows up as a missing one, and is the better thing to name.
        errors = sorted(invalid.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError(f"{origin}: {_explain(errors[0])}") from None


def _read(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            content = stream.read(limits.MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the federation file {file}: {error.strerror}.") from None
    if len(content) > limits.MAX_FILE_BYTES:
        raise InputError(f"{file} is over {limits.MAX_FILE_BYTES // 2**20} MiB.")
    settings = document.parse(content, str(file))
    if not isinstance(settings, dict):
        raise InputError(f"{file} is not a federation file: it needs the keys name, label, sites.")
    return settings


def _without_empty_keys(settings: Mapping[str, Any]) -> dict[str, Any]:
    """`training:` with all of its lines commented out means the defaults."""
    known = Federation.model_fields
    return {key: value for key, value in settings.items() if value is not None or key not in known}


def _assign(settings: dict[str, Any], assignment: str) -> None:
    path, equals, text = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes KEY=VALUE, not '{assignment}'.")
    *parents, key = path.strip().split(".")
    block = settings
    for parent in parents:
        child = block.get(parent) or {}
        if not isinstance(child, dict):
            child = {_BLOCKS_WITH_A_SHORT_FORM.get(parent, "data"): child}
        block[parent] = child
        block = child
    block[key] = document.parse(text, f"--set {path}")


def _explain(error: ErrorDetails) -> str:
    path = [str(part) for part in error["loc"] if part != "[key]"]
    key = ".".join(path)
    if error["type"] == "extra_forbidden":
        if len(path) == 1 and key in _keys_at(["training"]):
            near = [f"training.{key}"]
        else:
            near = difflib.get_close_matches(path[-1].lower(), _keys_at(path[:-1]), n=1)
        return f"unknown key '{key}'." + (f" Did you mean '{near[0]}'?" if near else "")
    if error["type"] == "missing":
        return f"the key '{key}' is missing."
    problem = error["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    if error["type"] in ("model_type", "dict_type"):
        problem = "expected a block of keys"
    given = error["input"]
    quoted = f" is '{given}'" if isinstance(given, str | int | float) else ""
    return f"{key}{quoted}: {problem}." if key else f"{problem}."


def _keys_at(path: Sequence[str]) -> list[str]:
    block: type[BaseModel] = Federation
    for part in path:
        if field := block.model_fields.get(part):  # else the name of a site
            block = next(_blocks_in(field.annotation), block)
    return [key for key in block.model_fields if key not in _FILLED_IN]


def _blocks_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _blocks_in(argument)
