"""A site's targets where a row has more than one label: several columns, an array, or anything."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.data.labels import Labels
from fedloom.data.rows import Floats, Indices, Mask, Request
from fedloom.data.schema import VALUE_KINDS, ShapedProfile, Target, TargetProfile, shapes, tails
from fedloom.errors import InputError
from fedloom.methods.tasks import MOST_APART, VOID

Array = NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class ShapedLabels(Labels):
    """`values` has one number of each row, and NaN for a row that has no target."""

    array: Array | None  # None where a loader has them, or there are none
    form: ShapedProfile
    small: Floats | None  # as rows of up to MOST_APART values
    is_table: bool = False
    stack: Callable[[list[Any]], Any] | None = None  # makes a batch of a loader's

    @classmethod
    def joined(cls, request: Request, parts: Sequence[Self]) -> Any:
        """Of the files of one table."""
        tables = [part.array for part in parts if part.array is not None]
        if not tables:
            return of_nothing(request, sum(len(part.values) for part in parts))
        return of_columns(request, np.concatenate(tables))

    @property
    def source(self) -> Any:
        return self.stack or self.array

    @property
    def digest(self) -> bytes:
        content = hashlib.sha256(self.form.model_dump_json(include={"shape"}).encode())
        if self.array is not None:
            content.update(np.ascontiguousarray(self.array).reshape(-1).view(np.uint8).data)
        return content.digest()

    @property
    def wild(self) -> Mask:
        if self.small is None or not self.is_table:
            return np.zeros(len(self.values), bool)
        return reduce(np.logical_or, (tails.wild(x, of_label=True) for x in self.small.T))

    def take(self, indices: Indices) -> Self:
        array, small = (None if x is None else x[indices] for x in (self.array, self.small))
        return replace(self, values=self.values[indices], array=array, small=small)

    def recoded(self, classes: Mapping[str, Sequence[str]]) -> Self:
        raise InputError(f"{self.owner} has targets with a shape, so classes has no use.")

    def profile(self, training: Mask) -> TargetProfile:
        columns = () if self.small is None else self.small[training].T
        return TargetProfile(shaped=self.form, each=tuple(map(tails.moments, columns)))

    def encoded(self, target: Target) -> Floats:
        shapes.require_fit(self.owner, self.form, target)
        return 0 * self.values


def is_shaped(request: Request, shape: tuple[int, ...]) -> bool:
    """`shape` is that of one row's target."""
    may_be = request.own_loss or request.task == "regression"
    return request.task in shapes.NAMED or (may_be and any(size != 1 for size in shape))


def of_array(request: Request, y: Array) -> Labels:
    if not (y.ndim and is_shaped(request, y.shape[1:])):
        return Labels.of_array(request, y)
    if not y.size:
        raise InputError(f"{request.owner} has labels of shape {y.shape}, which holds none.")
    step = max(1, 2**20 // max(1, y[:1].size))
    blocks = (y[start : start + step] for start in range(0, len(y), step))
    return replace(of_blocks(request, blocks, len(y)), array=y)


def of_columns(request: Request, table: Floats) -> ShapedLabels:
    """A row needs all its cells, unless fedloom's own loss can pass over the empty ones."""
    needs_all = request.own_loss or request.task == "survival"
    usable = (np.all if needs_all else np.any)(~np.isnan(table), axis=1)
    found = of_blocks(request, [np.where(usable[:, None], table, 0)], len(table))
    values = np.where(usable, np.nan_to_num(table[:, 0]), np.nan)
    small = None if found.small is None else table
    return replace(found, values=values, array=table, small=small, is_table=True)


def of_nothing(request: Request, count: int) -> ShapedLabels:
    """For a loss that compares the outputs with the inputs, or with nothing."""
    if request.task in shapes.NAMED and request.task != "custom":
        raise InputError(f"{request.owner} has no targets, which task: {request.task} needs.")
    form = ShapedProfile(kind="none")
    return ShapedLabels(request.owner, np.zeros(count), array=None, form=form, small=None)


def of_blocks(request: Request, blocks: Iterable[Array | None], count: int) -> ShapedLabels:
    """One pass, which keeps only small targets. A block of None stands for a nested target."""
    found, rank, classes, small = set[tuple[int, ...] | None](), 0, set[int](), []
    for block in blocks:
        if block is None or block.dtype.kind not in "biuf":
            found.add(None)
            continue
        found.add(block.shape[1:])
        flat = block.reshape(len(block), -1)
        is_mask = request.task == "segmentation" or (
            request.task == "classification" and block.ndim > 2
        )
        kind, present = _values(request.owner, flat, is_mask)
        rank, classes = max(rank, VALUE_KINDS.index(kind)), classes | present
        if flat.shape[1] <= MOST_APART and request.task != "segmentation":
            small.append(flat.astype(np.float64))
    shape = next(iter(found)) if len(found) == 1 else None
    if shape is None and not request.own_loss:
        raise InputError(
            f"{request.owner} has targets that are not numbers in one shape. Crop or pad them, "
            "or give a loss of your own as training.loss."
        )
    form = ShapedProfile(
        kind="any" if shape is None else VALUE_KINDS[rank],
        shape=shape,
        top=max(classes - {VOID}, default=0),
        has_void=VOID in classes,
    )
    kept = np.concatenate(small) if small and shape is not None else None
    if shape is not None:
        _require_suited(request, form, kept)
    return ShapedLabels(request.owner, np.zeros(count), array=None, form=form, small=kept)


def _values(owner: str, flat: Array, is_mask: bool) -> tuple[Any, set[int]]:
    """Their kind, and those that may be a mask's highest class or its VOID."""
    if flat.dtype.kind == "f":
        flat = flat[~np.isnan(flat)]
        if float(np.abs(flat).max(initial=0)) > limits.MAX_STATISTIC:
            raise InputError(f"{owner} has a label that is infinite or too large.")
        if (flat != np.floor(flat)).any():
            return "numbers", set()
    low, high = int(flat.min(initial=0)), int(flat.max(initial=0))
    if not is_mask:
        classes = set()  # they may be measurements, and the largest must not leave the site
    elif high > VOID:
        return "numbers", set()
    else:
        classes = {high, int(flat[flat < VOID].max(initial=0))}
    return "flags" if low >= 0 and high <= 1 else "classes", classes


def _require_suited(request: Request, form: ShapedProfile, small: Floats | None) -> None:
    shape, owner, task = form.shape or (), request.owner, request.task
    need = None
    if task == "multilabel" and (len(shape) != 1 or form.kind != "flags"):
        need = "a 0 or a 1 for each label, in shape (rows, labels)"
    elif task == "segmentation" and (not shape or form.kind == "numbers"):
        need = f"a mask for each row, with classes as whole numbers under {VOID}"
    elif task == "survival" and (
        small is None
        or shape != (2,)
        or not ((small[:, 0] >= 0) & np.isin(small[:, 1], (0, 1))).all()
    ):
        need = "the time, from 0 up, and then 1 for an event or 0 for a censored row"
    if need:
        raise InputError(f"{owner} has other targets than task: {task} needs: {need}.")
