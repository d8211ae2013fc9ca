"""A forest in LightGBM's text format."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom.data.schema import Column, Target
from fedloom.models.trees import line
from fedloom.models.trees.forest import Forest, starts

_CATEGORICAL, _MISSING_GO_LEFT, _NAN_IS_MISSING = 1, 2, 8  # the bits of a decision_type
_BEYOND = 1e300

Codes = dict[str | int, int]  # a column's spellings in the order of their codes, and their bins


def lightgbm(forest: Forest, columns: Sequence[Column], target: Target) -> str:
    forest = line.as_trees(forest)
    outputs, codes = target.outputs, [_codes(column) for column in columns]
    objective = "binary sigmoid:1" if target.classes else "regression"
    header = {
        "version": "v4",
        "num_class": outputs,
        "num_tree_per_iteration": outputs,
        "label_index": 0,
        "max_feature_idx": len(columns) - 1,
        "objective": f"multiclass num_class:{outputs}" if outputs > 1 else objective,
        "feature_names": [re.sub(r'[\s",:=\[\]{}]', "_", column.name) for column in columns],
        "feature_infos": [":".join(map(str, range(len(own)))) or "none" for own in codes],
    }
    # LightGBM has no base score and no scale: the first goes into trees of one leaf.
    base = forest.base * target.deviation + target.mean
    trees = [
        _block({"num_leaves": 1, "num_cat": 0, "leaf_value": score}) for score in base.tolist()
    ]
    for shape, values in _trees(forest, codes):
        scaled = values.astype(np.float64) * target.deviation
        trees += [shape + _block({"leaf_value": of_output}) for of_output in scaled.T]
    numbered = "".join(f"Tree={n}\n{tree}shrinkage=1\n\n\n" for n, tree in enumerate(trees))
    spellings = [list(own) for own, c in zip(codes, columns, strict=True) if c.kind == "category"]
    return (
        f"tree\n{_block(header)}\n{numbered}end of trees\n\n"
        f"pandas_categorical:{json.dumps(spellings or None)}\n"
    )


def _codes(column: Column) -> Codes:
    """A category's code is its place. Its usual other spellings follow, as LightGBM minds case."""
    codes: Codes = {name: bin for bin, name in enumerate(column.categories, 1)}
    for bin, name in enumerate(column.categories, 1):
        whole = [int(name)] if re.fullmatch(r"-?[0-9]{1,18}", name) else []
        others: list[str | int] = [name.capitalize(), name.title(), name.upper(), *whole]
        for spelling in others:
            codes.setdefault(spelling, bin)
    return codes


def _trees(forest: Forest, codes: Sequence[Codes]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Each tree's splits as text, and its leaves' values."""
    goes_right, is_category = forest.goes_right(), forest.bins.is_category[forest.columns]
    edges = [np.r_[-_BEYOND, own, _BEYOND].tolist() for own in forest.bins.edges_by_column()]
    lefts = (~goes_right[:, 1:]).sum(axis=1).clip(max=forest.bins.counts[forest.columns] - 1)
    bins = [np.array(list(own.values()), np.intp) for own in codes]
    for root, end in pairwise(starts(forest.sizes)):
        jumps, (first, last) = forest.jumps[root:end], forest.leaves_before[[root, end]]
        own, splits = slice(root - first, end - last), np.flatnonzero(jumps)
        # Splits count from 0, and leaves from -1 down.
        numbers = np.where(jumps > 0, (jumps > 0).cumsum() - 1, -(jumps == 0).cumsum())
        children = numbers[(splits + jumps[splits])[:, None] + [0, 1]]
        rights, words = goes_right[own], is_category[own]
        # A listed category goes left, and a missing one always right.
        swapped = words & ~rights[:, 0]
        children[swapped] = children[swapped, ::-1]
        thresholds, sets = [], []
        for column, left, right in zip(forest.columns[own], lefts[own], rights, strict=True):
            if forest.bins.is_category[column]:
                listed = np.pad(right[bins[column]] != right[0], (0, -len(bins[column]) % 32))
                sets.append(np.packbits(listed, bitorder="little").view("<u4"))
            thresholds.append(
                len(sets) - 1 if forest.bins.is_category[column] else edges[column][left]
            )
        shape = {
            "num_leaves": last - first,
            "num_cat": len(sets),
            "split_feature": forest.columns[own],
            "threshold": thresholds,
            "decision_type": _NAN_IS_MISSING
            + np.where(words, _CATEGORICAL, _MISSING_GO_LEFT * ~rights[:, 0]),
            "left_child": children[:, 0],
            "right_child": children[:, 1],
            "cat_boundaries": starts(np.array([len(bits) for bits in sets], np.intp)),
            "cat_threshold": [word for bits in sets for word in bits.tolist()],
        }
        yield _block(shape), forest.values[first:last]


def _block(fields: dict[str, Any]) -> str:
    def spelt(value: Any) -> str:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        return " ".join(map(str, value)) if isinstance(value, list) else str(value)

    return "".join(f"{key}={spelt(value)}\n" for key, value in fields.items())
