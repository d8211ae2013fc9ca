"""What a party asks of its data, and the rows that it gets."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fedloom.config.files import EVERY_COLUMN, FileFormat
from fedloom.config.learning import Task
from fedloom.data.schema import MAX_TEXT, FeatureProfile, Features, Target, TargetProfile
from fedloom.data.schema.compact import CompactInputs
from fedloom.data.spelling import key

Mask = NDArray[np.bool_]
Indices = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
# A C-contiguous array with no NaN, the same with its categories as codes, or a loader's dataset.
Inputs = NDArray[Any] | CompactInputs | Sequence[Any]


@dataclass(frozen=True)
class Request:
    owner: str  # how messages begin, such as "Site 'de'"
    label: str | None
    task: Task = "classification"
    id: str | None = None
    ignore: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()  # names for a file with no header row
    format: FileFormat = field(default_factory=FileFormat)
    label_required: bool = True
    unique_ids: bool = False
    parts: tuple[str, ...] | None = None  # of a folder; None reads all that are there
    partition: tuple[str, ...] = ()  # the columns that a part has in its folder's name
    expected: Features | None = None  # a trained model's columns, which fix the kinds
    env_prefix: str = "DATA_"
    labels: tuple[str, ...] = ()  # in place of `label`
    own_loss: bool = False  # which may take any targets, or none

    @property
    def label_names(self) -> tuple[str, ...]:
        return self.labels or ((self.label,) if self.label else ())

    @property
    def only_scored(self) -> bool:
        return self.expected is not None and not self.label_required

    @cached_property
    def own_missing(self) -> tuple[str, ...]:
        """`format.missing` as it travels: a value, with its column and a tab before it if any."""
        return tuple(
            (key(value) if column == EVERY_COLUMN else f"{key(column)}\t{key(value)}")[:MAX_TEXT]
            for column, values in self.format.missing.items()
            for value in values
        )

    def missing_in(self, column: str | None) -> list[str]:
        """The spellings of a missing value beyond the usual ones."""
        known = self.own_missing + (self.expected.missing if self.expected else ())
        entries = (entry.rpartition("\t") for entry in known)
        return [value for name, _, value in entries if name in ("", key(column or ""))]

    @property
    def id_required(self) -> bool:
        """Rows that are only scored need no ID, unless they are to be joined by it."""
        return self.id is not None and (self.expected is None or self.unique_ids)


class Ids(Protocol):
    """Strings in a NumPy or Arrow array."""

    def __len__(self) -> int: ...
    def __getitem__(self, part: slice, /) -> Ids: ...
    def tolist(self) -> list[str]: ...


class Rows(Protocol):
    def __len__(self) -> int: ...

    @property
    def ids(self) -> Ids | None:
        """In canonical spelling."""

    @property
    def written_ids(self) -> Ids | None:
        """As the file spells them."""

    @property
    def labelled(self) -> Mask: ...

    @property
    def wild_labels(self) -> Mask: ...

    @property
    def shaped_targets(self) -> Any:
        """An array of them, or None where the inputs stand in. For a loader, a function that makes
        a batch of its items' targets: an array, a list to be collated, or a tuple that cannot be.
        """

    @property
    def has_label(self) -> bool: ...

    @property
    def has_features(self) -> bool: ...

    @property
    def parts(self) -> tuple[str, ...]:
        """The files that were read from a folder; empty for any other source."""

    @property
    def notes(self) -> list[str]:
        """What the user should know about the reading. They hold no cell value."""

    @property
    def digest(self) -> str: ...

    @property
    def missing_cells(self) -> int: ...

    def take(self, indices: Indices) -> Self: ...

    def id_order(self) -> Indices:
        """A stable sort by canonical ID."""

    def recoded(self, classes: Mapping[str, Sequence[str]]) -> Self: ...

    def compared_columns(self) -> Iterator[NDArray[Any]]:
        """Numbers in which equal rows agree."""

    def unfamiliar(self, features: Features) -> list[str]:
        """Notes on columns that are empty, or unlike those that the model was trained on."""

    def feature_profile(self, training: Mask) -> FeatureProfile: ...

    def target_profile(self, training: Mask) -> TargetProfile: ...

    def inputs(self, features: Features, dtype: DTypeLike) -> Inputs: ...

    def targets(self, target: Target) -> Floats:
        """Each row's class index or standardised value; NaN where it has no label."""
