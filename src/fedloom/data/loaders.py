"""Rows from the user's own dataset. A map-style one need not fit in memory."""

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from fedloom.data import shaped
from fedloom.data.arrays import Array, Identified, read_ids
from fedloom.data.labels import Labels
from fedloom.data.rows import Indices, Mask, Request
from fedloom.data.schema import FeatureProfile, Features
from fedloom.errors import FedloomError, InputError

# Enough rows and reads that even a rare augmentation shows itself.
_SAMPLE = 64
_READS = 3


@dataclass(frozen=True)
class Subset(Sequence[Any]):
    dataset: Any
    indices: Indices

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: Any) -> Any:
        return self.dataset[int(self.indices[position])]

    @property
    def collate(self) -> Any:
        """Missing here if it is missing there."""
        return self.dataset.collate


@dataclass(frozen=True)
class _WithoutTargets:
    dataset: Any

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, position: int) -> tuple[Any, None]:
        item = self.dataset[position]
        return item[0] if isinstance(item, tuple | list) else item, None

    @property
    def collate(self) -> Any:
        return self.dataset.collate


class _ReadOnce(list[Any]):
    """A stream's rows, in memory: holding some out and shuffling the rest needs their places."""

    def __init__(self, stream: Any) -> None:
        super().__init__(stream)
        vars(self).update({n: getattr(stream, n) for n in ("ids", "collate") if hasattr(stream, n)})


@dataclass(frozen=True, kw_only=True)
class LoaderRows(Identified):
    dataset: Any

    @property
    def has_features(self) -> bool:
        return True

    @cached_property
    def digest(self) -> str:
        """Inputs that differ from read to read are augmented, and say nothing about a change."""
        reads = {self._sample_digest() for _ in range(_READS)}
        return self._digest_with(reads.pop() if len(reads) == 1 else b"")

    def take(self, indices: Indices) -> Self:
        return self._taken(indices, dataset=Subset(self.dataset, np.asarray(indices)))

    def feature_profile(self, training: Mask) -> FeatureProfile:
        return FeatureProfile(layout="loader")

    def inputs(self, features: Features, dtype: DTypeLike) -> Sequence[Any]:
        if features.layout == "table":
            raise InputError(f"{self.owner} has a loader, but the model takes a table.")
        dataset: Sequence[Any] = self.dataset
        return dataset

    def _sample_digest(self) -> bytes:
        content, parts = hashlib.sha256(), 1 + (self.shaped_targets is not None)
        for position in _sample(self.count):
            for leaf in _leaves(self.dataset[position][:parts]):
                content.update(leaf.tobytes())
        return content.digest()


def loader_rows(loader: Callable[[], Any], request: Request) -> LoaderRows:
    where = f"{request.owner}, its loader"
    try:
        dataset = loader()
        if _is_stream(dataset):
            dataset = _ReadOnce(dataset)
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise InputError(f"{where}: it returned a {type(dataset).__name__}, not a Dataset.")
        given, count = getattr(dataset, "ids", None), len(dataset)
        if count and (request.own_loss or request.only_scored) and _is_bare(dataset[0]):
            dataset = _WithoutTargets(dataset)
        labels = None if request.only_scored else _labels(dataset, request, where)
    except FedloomError:
        raise
    except Exception as error:
        raise InputError(f"{where}: it raised {type(error).__name__}.", str(error)) from error
    if given is None and request.id_required:
        raise InputError(f"{where}: id is set, so the dataset needs an attribute ids.")
    written, canonical = read_ids(None if given is None else _array(given), request, where)
    if canonical is not None and len(canonical) != count:
        raise InputError(f"{where}: the dataset has {count:,} rows but {len(canonical):,} ids.")
    return LoaderRows(
        owner=request.owner,
        count=count,
        dataset=dataset,
        labels=labels,
        ids=canonical,
        written_ids=written,
    )


def _is_stream(dataset: Any) -> bool:
    # An IterableDataset inherits a __getitem__ that only raises.
    kinds = {kind.__name__ for kind in type(dataset).__mro__}
    return "IterableDataset" in kinds or isinstance(dataset, Iterator)


def _labels(dataset: Any, request: Request, where: str) -> Labels:
    def target(position: int) -> Any:
        if not _is_pair(item := dataset[position]):
            raise InputError(f"{where}: each item of the dataset must be a pair (x, y).")
        return item[1]

    count = len(dataset)
    first = target(0) if count else 0
    every = chain([first][:count], map(target, range(1, count)))
    if first is None and request.own_loss:
        return shaped.of_nothing(request, count)
    if (array := _as_one_array(first, request)) is None or shaped.is_shaped(request, array.shape):
        return _shaped_labels(every, count, request)
    if (targets := getattr(dataset, "targets", None)) is not None and len(targets) == count:
        # A target transform makes the items differ from the list, and the items are what counts.
        listed = _array(targets)
        pairs = ((listed[i].squeeze(), _array(target(i)).squeeze()) for i in _sample(count))
        if all(np.array_equal(*pair) for pair in pairs):
            return Labels.of_array(request, listed)
    return Labels.of_array(request, np.array([_array(y).squeeze() for y in every]))


def _shaped_labels(targets: Iterator[Any], count: int, request: Request) -> Labels:
    """They stay in the dataset, which may flip or crop each with its input."""
    forms = set()

    def blocks() -> Iterator[Array | None]:
        for target in targets:
            forms.add(tuple(leaf.shape for leaf in _leaves(target)))
            array = _as_one_array(target, request)
            yield None if array is None else array[None]

    labels = shaped.of_blocks(request, blocks(), count)
    if labels.form.shape is not None:
        return replace(labels, stack=_stacked)
    return replace(labels, stack=list if len(forms) == 1 else tuple)


def _stacked(targets: list[Any]) -> Array:
    return np.stack([_array(target) for target in targets])


def _as_one_array(target: Any, request: Request) -> Array | None:
    """None for parts that the user's loss takes apart, as it would after a DataLoader."""
    is_pair_of_numbers = request.task == "survival" or not request.own_loss
    if isinstance(target, Mapping) or (isinstance(target, tuple) and not is_pair_of_numbers):
        return None
    try:
        return _array(target)
    except ValueError:  # its parts differ in shape
        return None


def _is_bare(item: Any) -> bool:
    return not isinstance(item, tuple | list) or len(item) == 1


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2


def _sample(count: int) -> list[int]:
    size = min(count, _SAMPLE)
    return [step * count // size for step in range(size)]


def _array(value: Any) -> Array:
    if hasattr(value, "detach"):  # a tensor, perhaps of a type that NumPy lacks
        value = value.detach().cpu()
        value = value.float() if str(value.dtype).endswith("bfloat16") else value
        value = value.numpy()
    array = np.asarray(value)
    return np.asarray(array.tolist()) if array.dtype == object else array


def _leaves(value: Any) -> Iterator[Array]:
    if isinstance(value, Mapping):
        value = [value[name] for name in sorted(value)]
    if isinstance(value, tuple | list):
        for inner in value:
            yield from _leaves(inner)
    elif (array := _array(value)).dtype != object:  # an object's bytes are only its address
        yield array
