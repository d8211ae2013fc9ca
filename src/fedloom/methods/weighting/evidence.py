"""The form of what a site sends to be rated. Its size is the same for any data and any model."""

from collections.abc import Mapping

import numpy as np

from fedloom import limits

FEATURES = 64
MAX_GROUPS = 32
MAX_BATCHES = 64
MAX_PROFILED = 4096  # rows
TARGET_CUTS = (-0.5, 0.5)  # a standardised target falls into three groups
TARGET_GROUPS = len(TARGET_CUTS) + 1

Arrays = Mapping[str, np.ndarray]


def shapes(*, sketch_size: int, outputs: int) -> dict[str, tuple[int, ...]]:
    """A group is a class, or a range of the target. Unused places hold zeros."""
    groups = min(max(outputs, TARGET_GROUPS), MAX_GROUPS)
    return {
        "gradients": (2, sketch_size),  # of the loss, on two separate samples of rows
        "groups": (groups,),  # which groups these are
        "counts": (groups,),  # the rows behind each mean
        "shares": (groups,),  # of all the site's rows
        "means": (groups, FEATURES),
        "scatter": (MAX_BATCHES, FEATURES),  # draws that vary as rows do around their group's mean
    }


def evidence_problem(evidence: Arrays, *, sketch_size: int, outputs: int) -> str | None:
    """Why a site's evidence cannot be used, or None. Its values are taken to be finite."""
    expected = shapes(sketch_size=sketch_size, outputs=outputs)
    if set(evidence) != set(expected):
        return f"its evidence does not consist of {', '.join(expected)}"
    for name, shape in expected.items():
        if evidence[name].shape != shape:
            return f"its evidence has {name} of shape {evidence[name].shape}, not {shape}"
    counts, shares = evidence["counts"], evidence["shares"]
    held = counts != 0
    if np.any(counts[held] < limits.MIN_ROWS) or np.any(counts > MAX_PROFILED):
        return f"its evidence has a class of under {limits.MIN_ROWS} or over {MAX_PROFILED} rows"
    groups = evidence["groups"][held]
    if len(np.intersect1d(groups, np.arange(max(outputs, TARGET_GROUPS)))) != len(groups):
        return "its evidence repeats a class, or names one that does not exist"
    if np.any(shares < 0) or shares.sum() > 1.001:
        return "its evidence has shares of rows that are negative or add up to more than 1"
    return None
