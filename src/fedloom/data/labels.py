"""A site's labels, whatever kind of source they came from."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.data import spelling
from fedloom.data.rows import Floats, Indices, Mask, Request
from fedloom.data.schema import (
    MAX_MAGNITUDE,
    MAX_TEXT,
    Features,
    Target,
    TargetProfile,
    shapes,
    tails,
)
from fedloom.errors import InputError
from fedloom.names import listed

_PLAIN_ANSWERS = {"yes", "no", "true", "false"}  # their case never has a meaning
_STRAY_ROWS, _STRAY_SHARE = 2, 0.2  # at most; the share is of the usual spelling's rows


@dataclass(frozen=True)
class Labels:
    owner: str
    values: Floats  # the number to predict, or an index into `names`; NaN for no label
    names: tuple[str, ...] | None = None  # None for regression
    textual: bool = False
    by_case: Self | None = None  # the same with case kept, if some classes have several spellings

    @classmethod
    def of_classes(
        cls, request: Request, spellings: Sequence[str], codes: Indices, *, textual: bool = False
    ) -> Self:
        """Row i is spelt `spellings[codes[i]]`. A class takes its most frequent spelling."""
        missing = {*spelling.MISSING, *map(spelling.value_key, request.missing_in(request.label))}
        counts = np.bincount(codes, minlength=len(spellings))
        ranked = sorted(np.flatnonzero(counts).tolist(), key=lambda i: (-counts[i], spellings[i]))
        used = [i for i in ranked if spelling.value_key(spellings[i]) not in missing]

        def grouped(key_of: Callable[[str], str]) -> tuple[Floats, tuple[str, ...]]:
            keys = list(map(key_of, spellings))
            names = {keys[i]: spelling.tidy(spellings[i]) for i in reversed(used)}
            order = {key: index for index, key in enumerate(sorted(names))}
            lookup = np.array([order.get(key, np.nan) for key in keys], np.float64)
            return lookup[codes], tuple(names[key] for key in order)

        has_cases = spelling.differ_by_case([spellings[i] for i in used])
        by_case = cls(request.owner, *grouped(spelling.cased_key), textual) if has_cases else None
        return cls(request.owner, *grouped(spelling.value_key), textual, by_case)

    @classmethod
    def of_array(cls, request: Request, y: NDArray[Any]) -> Self:
        if y.ndim == 0 or y.size != len(y):
            raise InputError(
                f"{request.owner} has labels of shape {y.shape}. Each row needs one label: a "
                "class, not its one-hot form, or a number. For other targets, set task to "
                "multilabel, segmentation or survival, or give a loss as training.loss."
            )
        y = y.reshape(-1)
        if y.dtype.kind not in "biufUS" or (request.task == "regression" and y.dtype.kind in "US"):
            raise InputError(f"{request.owner} has labels of type {y.dtype}, not numbers.")
        if y.dtype.kind == "f" and (np.abs(y.astype(np.float64)) > MAX_MAGNITUDE).any():
            raise InputError(f"{request.owner} has a label that is infinite or too large.")
        if request.task == "regression":
            return cls(request.owner, y.astype(np.float64))
        distinct, codes = np.unique(y, return_inverse=True)
        spellings = [
            v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in distinct
        ]
        return cls.of_classes(request, spellings, codes, textual=y.dtype.kind in "US")

    @classmethod
    def joined(cls, request: Request, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        if request.task == "regression":
            return cls(request.owner, np.concatenate([part.values for part in parts]))
        spellings, codes = [""], []
        for part in (part.by_case or part for part in parts):
            codes.append(np.nan_to_num(part.values + len(spellings)).astype(np.intp))
            spellings += part.names or ()
        return cls.of_classes(request, spellings, np.concatenate(codes), textual=parts[0].textual)

    @property
    def digest(self) -> bytes:
        own = self.by_case or self
        return hashlib.sha256(json.dumps(own.names).encode() + own.values.tobytes()).digest()

    @property
    def source(self) -> Any:
        """Of targets that have a shape."""
        return None

    @property
    def wild(self) -> Mask:
        is_number = self.names is None
        return (
            tails.wild(self.values, of_label=True)
            if is_number
            else np.zeros_like(self.values, bool)
        )

    def take(self, indices: Indices) -> Self:
        by_case = self.by_case and self.by_case.take(indices)
        return replace(self, values=self.values[indices], by_case=by_case)

    def recoded(self, classes: Mapping[str, Sequence[str]]) -> Self:
        """`classes` gives the labels of each class. Its name is one too, unless another has it."""
        names = {spelling.cased_key(name): index for index, name in enumerate(classes)}
        known: dict[str, int] = {}
        for index, (name, labels) in enumerate(classes.items()):
            for label in labels or [name]:
                if known.setdefault(spelling.cased_key(label), index) != index:
                    raise InputError(f"classes gives the label '{label}' to two classes.")
        if len(names) < len(classes):
            raise InputError("classes has two names that differ only in spacing or in form.")
        values = self._numbered(names | known, "a label that classes does not list", list(classes))
        return replace(self, values=values, names=tuple(classes), textual=False, by_case=None)

    def counts(self, rows: Mask | Indices | slice = slice(None)) -> Indices:
        values = self.values[rows]
        codes = values[~np.isnan(values)].astype(np.intp)
        return np.bincount(codes, minlength=len(self.names or ()))

    def profile(self, training: Mask) -> TargetProfile:
        if self.names is None:
            return TargetProfile(moments=tails.moments(self.values[training]))
        held, trained = self.counts(), self.counts(training)
        counts = {name: int(trained[i]) for i, name in enumerate(self.names) if held[i]}
        self._require_classes(list(counts), int(held.sum()))
        if self.by_case:
            self.by_case.refuse_rival_spellings()
        cased = spelling.differ_by_case(self.names)
        return TargetProfile(counts=counts, textual=self.textual, cased=cased)

    def encoded(self, target: Target) -> Floats:
        if target.shaped:
            shapes.require_fit(self.owner, None, target)
        if self.names is None:
            return (self.values - target.mean) / target.deviation
        names = target.classes + target.left_out
        known = {name: index for index, name in enumerate(names)}
        numbers = self._numbered(known, "a class that the model does not know", target.classes)
        return np.where(numbers < len(target.classes), numbers, np.nan)

    def _numbered(self, known: Mapping[str, int], fault: str, classes: Sequence[str]) -> Floats:
        own = self.by_case or self
        names = own.names or ()
        lookup = np.array([*map(spelling.finder(known), names), None], np.float64)
        if len(unknown := np.flatnonzero(np.isnan(lookup[:-1]) & (own.counts() > 0))):
            raise InputError(
                f"{self.owner} has {fault}.",
                f"It is {listed(names[n] for n in unknown[:10])}, not {listed(classes[:20])}.",
            )
        return lookup[np.nan_to_num(own.values, nan=-1).astype(np.intp)]

    def refuse_rival_spellings(self) -> None:
        """Of labels with their case kept. A spelling too frequent for a slip may be a class."""
        usual: dict[str, tuple[int, str]] = {}
        rivals = []
        for rows, name in sorted(zip(self.counts(), self.names or (), strict=True), reverse=True):
            most, first = usual.setdefault(key := spelling.value_key(name), (rows, name))
            is_stray = key in _PLAIN_ANSWERS or rows <= max(_STRAY_ROWS, _STRAY_SHARE * most)
            if name != first and not is_stray:
                rivals.append(f"'{first}' and '{name}'")
        if rivals:
            raise InputError(
                f"{self.owner} has frequent labels that differ only by case. List all classes "
                "under classes (in a split, --classes): both spellings to keep them apart, or one "
                "to merge them.",
                f"They are {', '.join(rivals[:10])}.",
            )

    def _require_classes(self, names: list[str], rows: int) -> None:
        """Class names are sent as they are, so a label of measurements must stop at the site."""
        found = f"{self.owner} has {len(names):,} different labels in {rows:,} rows"
        scattered = len(names) > max(20, rows / 2)
        keys = [spelling.value_key(name) for name in names]
        if all(map(spelling.is_number, keys)):
            fractional = any(not float(key).is_integer() for key in keys)
            if scattered or len(names) > (min(20, max(2, rows / 2)) if fractional else 1000):
                raise InputError(f"{found}. To predict a number, set task: regression.")
        if scattered or len(names) > limits.MAX_CLASSES:
            raise InputError(
                f"{found}, too many to be classes. Is label the right column? To predict a "
                "number, set task: regression."
            )
        if any(len(name) > MAX_TEXT for name in names):
            raise InputError(f"{self.owner} has a label of over {MAX_TEXT:,} characters.")


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """The half of `Rows` that is the same for every kind of source."""

    owner: str
    count: int
    labels: Labels | None
    parts: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()

    def __len__(self) -> int:
        return self.count

    @property
    def has_label(self) -> bool:
        return self.labels is not None

    @property
    def labelled(self) -> Mask:
        return ~np.isnan(self.labels.values) if self.labels else np.zeros(self.count, bool)

    @property
    def notes(self) -> list[str]:
        return list(self.remarks)

    @property
    def wild_labels(self) -> Mask:
        return self.labels.wild if self.labels else np.zeros(self.count, bool)

    @property
    def shaped_targets(self) -> Any:
        return self.labels and self.labels.source

    def recoded(self, classes: Mapping[str, Sequence[str]]) -> Self:
        if not (classes and self.labels):
            return self
        return replace(self, labels=self.labels.recoded(classes))

    def compared_columns(self) -> Iterator[NDArray[Any]]:
        return iter(())

    def unfamiliar(self, features: Features) -> list[str]:
        return []

    def target_profile(self, training: Mask) -> TargetProfile:
        return self.labels.profile(training) if self.labels else TargetProfile()

    def targets(self, target: Target) -> Floats:
        return self.labels.encoded(target) if self.labels else np.full(self.count, np.nan)

    def _taken(self, indices: Indices, **fields: Any) -> Self:
        labels = self.labels and self.labels.take(indices)
        return replace(self, count=len(indices), labels=labels, **fields)
