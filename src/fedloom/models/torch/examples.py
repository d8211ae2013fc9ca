"""A site's encoded rows, as training and scoring take them."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import Dataset, default_collate, default_convert

from fedloom.data.rows import Rows
from fedloom.data.schema import Features, Target
from fedloom.data.schema.compact import CompactInputs
from fedloom.methods.tasks import Shaped

_SPARSE_VALUES = 2**16  # in a batch
_SPARSE_SHARE = 0.05  # of a row's inputs; above it, dense products are quicker


class PerRow(list[Any]):
    """A batch of targets that cannot be stacked."""


@dataclass(frozen=True, eq=False)
class ShapedTargets:
    form: Shaped
    source: Any  # as `Rows.shaped_targets`

    def batch(self, given: Any) -> Any:
        """As hooks are given them: whole numbers as `long`, and a multilabel's as floats."""
        if isinstance(given, tuple):
            return PerRow(map(default_convert, given))
        if isinstance(given, list):
            return default_collate(given)
        if given.dtype.kind not in "biufc":
            return PerRow(given.tolist())
        if self.form.standardised:
            factor, shift = self.form.scaling
            given = (given - shift) / factor
        elif given.dtype.kind in "biu":
            is_flags = self.form.task == "multilabel" and not self.form.guessed
            given = given.astype(np.float32 if is_flags else np.int64)
        return torch.from_numpy(given)


@dataclass(frozen=True, eq=False)
class Examples:
    source: Any  # a tensor of all inputs, `CompactInputs`, or a map-style dataset of (x, y)
    positions: Tensor  # of these rows in `source`, which subsets share without a copy
    labels: NDArray[np.float64]  # the site's own: class index or standardised target
    classes: int  # 0 for regression
    soft: Tensor | None = None  # targets that replace the labels in training
    weights: Tensor | None = None  # of the rows, with mean 1
    shaped: ShapedTargets | None = None  # `labels` are then only zeros

    @classmethod
    def of(cls, inputs: Any, labels: NDArray[np.float64], classes: int) -> Self:
        source = torch.from_numpy(inputs) if isinstance(inputs, np.ndarray) else inputs
        return cls(source, torch.arange(len(labels)), labels, classes)

    @classmethod
    def of_rows(
        cls, rows: Rows, features: Features, labels: NDArray[Any], target: Target, precision: str
    ) -> Self:
        examples = cls.of(rows.inputs(features, np.dtype(precision)), labels, len(target.classes))
        shaped = ShapedTargets(target.shaped, rows.shaped_targets) if target.shaped else None
        return replace(examples, shaped=shaped)

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, chosen: NDArray[np.bool_]) -> Self:
        positions = self.positions[torch.from_numpy(chosen)]
        return replace(
            self, positions=positions, labels=self.labels[chosen], soft=None, weights=None
        )

    def retargeted(self, soft: NDArray[np.float64], weights: NDArray[np.float64]) -> Self:
        scaled = weights / weights.mean()
        return replace(self, soft=torch.from_numpy(soft), weights=torch.from_numpy(scaled))

    def inputs(self, rows: Tensor) -> Any:
        positions = self.positions.index_select(0, rows)
        if isinstance(self.source, Tensor):
            return self.source.index_select(0, positions)
        if isinstance(self.source, CompactInputs):
            return torch.from_numpy(self.source.expanded(positions.numpy()))
        return self._collated([self.source[position] for position in positions.tolist()])

    def pairs(self, rows: Tensor) -> tuple[Any, Any]:
        """Inputs, and targets that have a shape. Where there are none, the inputs stand in."""
        if self.shaped is None or self.shaped.source is None:
            inputs = self.inputs(rows)
            return inputs, copy.deepcopy(inputs)  # a model may change its input in place
        source, positions = self.shaped.source, self.positions[rows].numpy()
        if not callable(source):
            return self.inputs(rows), self.shaped.batch(source[positions])
        # One read for both, or a random flip would part a mask from its image.
        items = [self.source[position] for position in positions.tolist()]
        return self._collated(items), self.shaped.batch(source([item[1] for item in items]))

    def _collated(self, items: list[Any]) -> Any:
        return getattr(self.source, "collate", default_collate)([item[0] for item in items])

    def targets(self, rows: Tensor) -> Tensor:
        """One row per example, with one column per output."""
        if self.soft is not None:
            return self.soft.index_select(0, rows)
        plain = self.plain_targets.index_select(0, rows).unsqueeze(1)
        return plain == torch.arange(self.classes) if self.classes > 2 else plain

    def in_order(self, size: int) -> Iterator[tuple[Any, NDArray[Any], NDArray[Any]]]:
        """Batches of flat inputs, targets and row weights. Mostly empty inputs are sparse."""
        source, is_sparse = self.source, False
        if isinstance(source, CompactInputs):
            filled = len(source.places) + len(source.starts)
            if is_sparse := filled < _SPARSE_SHARE * source.width:
                size = max(size, _SPARSE_VALUES // max(filled, self.classes))
        for rows in torch.arange(len(self)).split(size):
            weights = np.ones(len(rows)) if self.weights is None else self.weights[rows].numpy()
            if is_sparse:
                inputs = source.sparse(self.positions[rows].numpy())
            else:
                inputs = self.inputs(rows).reshape(len(rows), -1).numpy()
            yield inputs, self.targets(rows).double().numpy(), weights

    @cached_property
    def plain_targets(self) -> Tensor:
        """As PyTorch's own losses take them: class indices, or values."""
        labels = torch.from_numpy(self.labels)
        return labels.long() if self.classes else labels


class AsDataset(Dataset[tuple[Any, Any]]):
    """What a user's own loop is given."""

    def __init__(self, examples: Examples, dtype: torch.dtype) -> None:
        self._source, self._positions = examples.source, examples.positions.tolist()
        targets = examples.plain_targets
        self._shaped, self._dtype = examples.shaped, dtype
        self.targets = targets.to(dtype) if targets.is_floating_point() else targets

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, row: int) -> tuple[Any, Any]:
        source, position, shaped = self._source, self._positions[row], self._shaped
        if isinstance(source, CompactInputs):
            x, y = torch.from_numpy(source.expanded(np.array([position]))[0]), None
        else:
            x, y = (source[position], None) if isinstance(source, Tensor) else source[position]
        if shaped is None or shaped.source is None:
            return x, self.targets[row] if shaped is None else x
        given = shaped.source([y]) if callable(shaped.source) else shaped.source[[position]]
        if not isinstance(given, np.ndarray):
            return x, y
        return x, moved(shaped.batch(given)[0], torch.device("cpu"), self._dtype)


def without_single(rows: Tensor, size: int) -> tuple[Tensor, ...]:
    """Batches, of which the last is not one row: BatchNorm and `squeeze()` break on that."""
    return rows.tensor_split(list(range(size, len(rows) - (size > 1), size)))


def moved(inputs: Any, device: torch.device, dtype: torch.dtype) -> Any:
    """A batch, of any nesting, on the model's device and in its floating-point type."""
    if isinstance(inputs, Tensor):
        return inputs.to(device, dtype if inputs.is_floating_point() else None)
    if isinstance(inputs, PackedSequence):
        return inputs.to(moved(inputs.data, device, dtype))
    if isinstance(inputs, Mapping):
        return {key: moved(value, device, dtype) for key, value in inputs.items()}
    if isinstance(inputs, list | tuple):
        values = [moved(value, device, dtype) for value in inputs]
        return type(inputs)(*values) if hasattr(inputs, "_fields") else values
    return inputs.to(device) if hasattr(inputs, "to") else inputs
