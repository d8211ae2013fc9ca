"""The course of a training as the coordinator reads it, for MLflow, the report and `status`."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fedloom.config.learning import Recipe
from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.mailbox import OPENING, Mailbox
from fedloom.exchange.messages import Global, Index, Opening, Publication, Record, SetupFindings
from fedloom.methods.metrics import Metrics
from fedloom.methods.newton import MAX_PARAMETERS
from fedloom.names import COORDINATOR
from fedloom.protocol import Post, Step
from fedloom.summary import Summary

INDEX = Address(COORDINATOR, Step.INDEX)


@dataclass(frozen=True)
class Entry:
    record: Record
    at: float  # seconds since the epoch
    hash: str


@dataclass
class History:
    """Exists once set-up is done. `refresh` reads only what is new."""

    box: Mailbox
    opening: Opening
    opened_at: float
    index: Index
    indexed_at: float
    entries: list[Entry] = field(default_factory=list)  # round 1 first
    summary: Summary | None = None  # set while the last round is a published stop
    published_at: float | None = None
    last_validation: Metrics = field(default_factory=dict)  # of the last round, once published
    test_set: str = ""  # the digest of the latest one
    changed: dict[str, str] = field(default_factory=dict)  # settings, as last published

    @classmethod
    def read(cls, box: Mailbox) -> History | None:
        index = box.find(INDEX, Index)
        if index is None:
            return None
        opening = box.read(OPENING, Opening)
        history = cls(box, opening.message, opening.at, index.message, index.at)
        history.refresh()
        return history

    def refresh(self) -> None:
        while found := self.box.find(
            Address(COORDINATOR, Post.RECORD, len(self.entries) + 1), Record
        ):
            self.entries.append(Entry(found.message, found.at, found.digest))
        published = publication(self.box, len(self.entries))
        latest = published.message if published else self._model(len(self.entries))
        self.test_set = latest.test_set if latest else ""
        self.summary = published.attached("summary", Summary) if published else None
        self.published_at = published.at if published else None
        self.changed = published.message.settings if published else self.changed
        self.last_validation = published.message.validation if published else {}

    @property
    def sites(self) -> list[str]:
        return list(self.index.holdings)

    @property
    def parameters(self) -> dict[str, str]:
        return settings(self.opening, self.index, self.changed)

    @property
    def fingerprints(self) -> dict[str, str]:
        return self.box.read(INDEX, Index).attached("survey", SetupFindings).fingerprints

    def test(self, round: int) -> Metrics:
        """Of the model after `round`. Empty if it was scored on a test set that has changed."""
        model = self._model(round)
        return model.test if model and model.test_set == self.test_set else {}

    def _model(self, round: int) -> Global | None:
        return self.entries[round - 1].record.model if round else self.index.model

    def mean_influence(self) -> list[list[float]]:
        """Over the rounds but the first, which has none. Empty if none is recorded."""
        matrices = [entry.record.influence for entry in self.entries[1:] if entry.record.influence]
        mean: list[list[float]] = np.mean(matrices, axis=0).tolist() if matrices else []
        return mean

    def weights(self, round: int) -> dict[str, NDArray[Any]]:
        """The global model's tensors. Without `keep_models: all`, only two rounds' remain."""
        layout = self.index.layout
        if layout is None:
            return {}
        letter = model_letter(self.box, round)
        if self.index.family == "trees":
            return safetensors.numpy.load(letter.vector("model", np.uint8).tobytes())
        return layout.split(letter.vector("model", layout.dtype, layout.length))


def settings(opening: Opening, index: Index, changed: dict[str, str]) -> dict[str, str]:
    """The settings that are used. Only set-up tells whether trees or Newton's method are."""
    given, layout = opening.parameters | changed, index.layout
    if index.family == "trees":
        kept = {key: value for key, value in given.items() if not key.startswith("training.")}
        return kept | {"model.type": "trees"}
    if layout is None or given.get("training.optimizer") != "newton":
        return given
    if layout.length > MAX_PARAMETERS:
        return given | {"training.optimizer": "sgd"}
    unused = {f"training.{key.name}" for key in fields(Recipe)} - {"training.optimizer"}
    return {key: value for key, value in given.items() if key not in unused}


def publication(box: Mailbox, round: int) -> Letter[Publication] | None:
    """The last attempt. All name the same model."""
    last, address = None, Address(COORDINATOR, Step.PUBLISH, round)
    while found := box.find(address, Publication):
        last, address = found, replace(address, attempt=address.attempt + 1)
    return last


def model_letter(box: Mailbox, round: int) -> Letter[Index] | Letter[Global]:
    """The commit that carries the global model after `round`."""
    if round == 0:
        return box.read(INDEX, Index)
    return box.read(Address(COORDINATOR, Step.AGGREGATE, round), Global)


def model_hash(box: Mailbox, round: int) -> str | None:
    message = model_letter(box, round).message
    model = message.model if isinstance(message, Index) else message
    return model.hash if model else None
