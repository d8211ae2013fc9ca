"""The Python interface: `fedloom.run` and `fedloom.load_model`."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from fedloom.config import loading
from fedloom.config.blocks import Mlflow
from fedloom.errors import InputError
from fedloom.models.card import find_model
from fedloom.runners import embedded
from fedloom.summary import Summary
from fedloom.tracking import registry

if TYPE_CHECKING:
    from fedloom.models.predictor import Predictor
    from fedloom.runners.scoring import Scorer


class Result(Summary):
    """The summary of a training, and its model."""

    folder: Path = Field(exclude=True)

    def predict(self, data: Any, *, explain: bool = False) -> Any:
        """Scores raw rows. A vertical model takes a mapping from site to its rows."""
        return self._predictor.predict(data, explain=explain)

    @cached_property
    def _predictor(self) -> Predictor:
        return load_model(self.folder)


def run(
    file: str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    quiet: bool = False,
    **keys: Any,
) -> Result:
    """Trains on this machine, or resumes. `keys` are the federation file's, and override it."""
    federation = loading.load(file, keys)
    folder = None if out is None else Path(out)
    summary, folder = embedded.train(federation, folder, workers=workers, quiet=quiet)
    return Result(**dict(summary), folder=folder.absolute())


def load_model(model: str | os.PathLike[str]) -> Predictor:
    """From a run folder, `runs/<name>` for the newest, or `models:/...`. Runs the model's code."""
    from fedloom.models.predictor import Predictor

    with model_folder(model) as folder:
        return Predictor(folder)


def scorer(file: str | os.PathLike[str], site: str, training_id: str, **keys: Any) -> Scorer:
    """A site of a finished vertical training, ready to score batches with the other sites."""
    from fedloom.runners.scoring import Scorer

    return Scorer(loading.load(file, keys), site, training_id)


@contextmanager
def model_folder(model: str | os.PathLike[str]) -> Iterator[Path]:
    address = os.fspath(model)
    if not address.startswith("models:/"):
        yield find_model(Path(address))
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield registered_model(address, Mlflow(), Path(scratch))


def registered_model(address: str, settings: Mlflow, into: Path) -> Path:
    found = registry.download(address, settings, into)
    if found is None:
        raise InputError(f"MLflow has no model {address}.")
    return found[0]
