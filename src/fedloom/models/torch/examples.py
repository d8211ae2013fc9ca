"""A site's encoded rows, as training and scoring take them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence
from torch.utils.data import Dataset, default_collate

from fedloom.data.schema.compact import CompactInputs

_SPARSE_VALUES = 2**16  # in a batch
_SPARSE_SHARE = 0.05  # of a row's inputs; above it, dense products are quicker


@dataclass(frozen=True, eq=False)
class Examples:
    source: Any  # a tensor of all inputs, `CompactInputs`, or a map-style dataset of (x, y)
    positions: Tensor  # of these rows in `source`, which subsets share without a copy
    labels: NDArray[np.float64]  # the site's own: class index or standardised target
    classes: int  # 0 for regression
    soft: Tensor | None = None  # targets that replace the labels in training
    weights: Tensor | None = None  # of the rows, with mean 1

    @classmethod
    def of(cls, inputs: Any, labels: NDArray[np.float64], classes: int) -> Self:
        source = torch.from_numpy(inputs) if isinstance(inputs, np.ndarray) else inputs
        return cls(source, torch.arange(len(labels)), labels, classes)

    def __len__(self) -> int:
        return len(self.labels)

    def subset(self, chosen: NDArray[np.bool_]) -> Self:
        positions = self.positions[torch.from_numpy(chosen)]
        return type(self)(self.source, positions, self.labels[chosen], self.classes)

    def retargeted(self, soft: NDArray[np.float64], weights: NDArray[np.float64]) -> Self:
        scaled = weights / weights.mean()
        return replace(self, soft=torch.from_numpy(soft), weights=torch.from_numpy(scaled))

    def inputs(self, rows: Tensor) -> Any:
        positions = self.positions.index_select(0, rows)
        if isinstance(self.source, Tensor):
            return self.source.index_select(0, positions)
        if isinstance(self.source, CompactInputs):
            return torch.from_numpy(self.source.expanded(positions.numpy()))
        collate = getattr(self.source, "collate", default_collate)
        return collate([self.source[position][0] for position in positions.tolist()])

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


class AsDataset(Dataset[tuple[Any, Tensor]]):
    """What a user's own loop is given."""

    def __init__(self, examples: Examples, dtype: torch.dtype) -> None:
        self._source, self._positions = examples.source, examples.positions.tolist()
        targets = examples.plain_targets
        self.targets = targets.to(dtype) if targets.is_floating_point() else targets

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, row: int) -> tuple[Any, Tensor]:
        if isinstance(self._source, CompactInputs):
            expanded = self._source.expanded(np.array([self._positions[row]]))
            return torch.from_numpy(expanded[0]), self.targets[row]
        item = self._source[self._positions[row]]
        return item if isinstance(self._source, Tensor) else item[0], self.targets[row]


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
