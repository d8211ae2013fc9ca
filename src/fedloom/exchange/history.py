"""The course of a training as the coordinator reads it, for MLflow, the report and `status`."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.mailbox import OPENING, Mailbox
from fedloom.exchange.messages import Global, Index, Opening, Publication, Record
from fedloom.methods.metrics import Metrics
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

    @classmethod
    def read(cls, box: Mailbox) -> "History | None":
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
        published = self.box.find(
            Address(COORDINATOR, Step.PUBLISH, len(self.entries)), Publication
        )
        self.summary = published.attached("summary", Summary) if published else None
        self.published_at = published.at if published else None
        self.last_validation = published.message.validation if published else {}

    @property
    def sites(self) -> list[str]:
        return list(self.index.holdings)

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
        vector = model_letter(self.box, round).vector("model", layout.dtype, layout.length)
        return layout.split(vector)


def model_letter(box: Mailbox, round: int) -> Letter[Index] | Letter[Global]:
    """The commit that carries the global model after `round`."""
    if round == 0:
        return box.read(INDEX, Index)
    return box.read(Address(COORDINATOR, Step.AGGREGATE, round), Global)
