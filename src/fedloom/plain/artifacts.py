"""KFP's artifacts: whose they are, and files of arrays with a header."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError

from fedloom.config.values import checked_name
from fedloom.errors import InputError
from fedloom.frozen import Frozen

Tensors = dict[str, NDArray[Any]]
HEADER = "fedloom"  # its key in a safetensors file's metadata


class Artifact(Protocol):
    """The part of a KFP artifact that is used here. The UI shows its metadata."""

    path: str
    metadata: dict[str, Any]


def site_name(given: Any) -> str:
    """KFP turns every number into a float."""
    whole = isinstance(given, float) and given.is_integer()
    try:
        return checked_name(int(given) if whole else given)
    except ValueError as problem:
        raise InputError(f"A site is named '{given}': {problem}.") from None


def site_of(artifact: Artifact) -> str | None:
    given = artifact.metadata.get("site")
    return None if given is None else site_name(given)


def by_site[T](named: Iterable[tuple[str | None, T]], what: str) -> dict[str, T]:
    """In the order of the names, since KFP promises none for a list."""
    found: dict[str, T] = {}
    for site, value in named:
        if site is None:
            raise InputError(f'One of the {what} names no site. Set its metadata["site"].')
        if site in found:
            raise InputError(f"Two of the {what} are of site '{site}'.")
        found[site] = value
    if not found:
        raise InputError(f"The list of {what} is empty.")
    return dict(sorted(found.items()))


def write_json(path: str, value: Any) -> None:
    Path(path).write_text(json.dumps(value, ensure_ascii=False, allow_nan=False), encoding="utf-8")


def show(metrics: Artifact, figures: Mapping[str, float | None]) -> None:
    metrics.metadata.update({key: value for key, value in figures.items() if value is not None})
    write_json(metrics.path, metrics.metadata)


def write_arrays(path: str, arrays: Mapping[str, Any], header: Frozen) -> None:
    dense = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    safetensors.numpy.save_file(dense, path, {HEADER: header.model_dump_json()})


def read_arrays[H: Frozen](path: str, kind: type[H], what: str) -> tuple[Tensors, H]:
    try:
        with safetensors.safe_open(path, "np") as file:
            header = kind.model_validate_json((file.metadata() or {}).get(HEADER, ""))
        return safetensors.numpy.load_file(path), header
    except OSError, safetensors.SafetensorError, ValidationError:
        raise InputError(f"{path} is not {what}.") from None
