"""The model folder: `fedloom.json`, weights as safetensors, and the user's own code.

Reading a card and its weights runs no code and needs no torch.
"""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import ValidationError
from pydantic_core import from_json

from fedloom.config.files import FileFormat
from fedloom.config.learning import Family, ModelType
from fedloom.data.schema import Features, Target
from fedloom.errors import InputError
from fedloom.exchange.messages import Layout
from fedloom.frozen import Frozen
from fedloom.methods.decisions import Cut
from fedloom.names import slug

CARD = "fedloom.json"
RUN_MARKER = "run.json"  # in a run folder, written each time that its training starts
SITES = "site-models"  # in a run folder, where each site has its own model
FORMAT = 2
GLOBAL = "global"  # the name of the only part, outside vertical mode


class Part(Frozen):
    features: Features
    type: ModelType
    hidden: tuple[int, ...] = ()
    factory: str | None = None  # as module:function; None with type custom means a pickled one
    requires: tuple[str, ...] = ()  # installed top-level modules that its code imports
    layout: Layout
    hash: str  # of its vector
    weight: float = 1.0  # in the joint score
    columns: tuple[str, ...] = ()  # for files with no header row
    reading: FileFormat
    outputs_probed: bool = False  # or they were taken for raw scores, whatever they were
    role: Literal["lead", "partner"] | None = None  # with hidden labels

    @property
    def family(self) -> Family:
        return "trees" if self.type == "trees" else "networks"

    @property
    def dtype(self) -> str:
        """Of its vector. But for a network's, that is the bytes of its file."""
        return "uint8" if self.type == "trees" or self.role else self.layout.dtype


class ModelCard(Frozen):
    format: int = FORMAT
    name: str
    mode: str
    id: str | None
    label: str | None
    target: Target
    threshold: Cut | None = None  # None: the likelier class
    parts: dict[str, Part]
    absent_parts: tuple[str, ...] = ()  # vertical sites that keep their models to themselves

    @property
    def hash(self) -> str:
        return model_hash({name: (part.hash, part.weight) for name, part in self.parts.items()})


def vector_hash(vector: NDArray[Any]) -> str:
    return hashlib.sha256(vector.data).hexdigest()


def model_hash(parts: Mapping[str, tuple[str, float]]) -> str:
    """From each part's hash and weight. A global model's is that of its vector."""
    if list(parts) == [GLOBAL]:
        return parts[GLOBAL][0]
    return hashlib.sha256(repr(sorted(parts.items())).encode()).hexdigest()


def weights_file(folder: Path, part: str) -> Path:
    return folder / f"{slug(part)}.safetensors"


def frozen_file(folder: Path, part: str) -> Path:
    return folder / f"{slug(part)}.frozen.safetensors"


def code_folder(folder: Path, part: str) -> Path:
    return folder / "own_code" / slug(part)


def find_model(path: Path, *, or_older: bool = False) -> Path:
    """A model folder, a run folder, or a folder of runs, whose newest must have finished."""
    for folder in (path, path / "model"):
        if (folder / CARD).is_file():
            return folder
    marks = [*path.glob(f"*/model/{CARD}"), *path.glob(f"*/{RUN_MARKER}")]
    marks.sort(key=lambda file: file.stat().st_mtime_ns, reverse=True)
    runs = [path / file.relative_to(path).parts[0] for file in marks]
    newest = runs[0] if runs else path
    if not (newest / "model").is_dir() and (own := sorted(newest.glob(f"{SITES}/*/model"))):
        if own[1:]:
            raise InputError(
                f"Each site has a model of its own. Name one, such as {own[0].parent}."
            )
        return own[0]
    finished = next((run for run in runs if (run / "model" / CARD).is_file()), None)
    if finished is None:
        raise InputError(f"There is no finished training or model in {path}.")
    if finished != runs[0] and not or_older:
        raise InputError(
            f"The newest training, {runs[0]}, has no model: it failed, or has not finished. "
            f"To use the one before, name its folder: {finished}."
        )
    return finished / "model"


def read_card(folder: Path) -> ModelCard:
    file = folder / CARD
    try:
        content = file.read_bytes()
        if not 1 <= (version := from_json(content)["format"]) <= FORMAT:
            raise InputError(f"{file} has format {version}, and this fedloom reads up to {FORMAT}.")
        return ModelCard.model_validate_json(content)
    except OSError as error:
        raise InputError(f"{folder} holds no fedloom model: {error.strerror}: {file}.") from None
    except ValidationError, ValueError, LookupError, TypeError:
        raise InputError(f"{file} is damaged.") from None


def read_vector(folder: Path, name: str, part: Part) -> NDArray[Any]:
    file = weights_file(folder, name)
    try:
        if part.dtype == "uint8":
            vector = np.fromfile(file, part.dtype)
        else:
            tensors = safetensors.numpy.load_file(file)
            order = (*part.layout.parameters, *part.layout.buffers)
            vector = np.concatenate([tensors[tensor.name].reshape(-1) for tensor in order])
    except OSError, KeyError, safetensors.SafetensorError:
        raise InputError(f"{file} is missing or damaged.") from None
    if vector_hash(vector) != part.hash:
        raise InputError(f"{file} holds other weights than {CARD} beside it describes.")
    return vector
