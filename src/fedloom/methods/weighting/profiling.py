"""A site's side of the evidence on its labels: what the rows of each class look like."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from fedloom.limits import MIN_ROWS
from fedloom.methods.weighting import evidence as form
from fedloom.methods.weighting.sketch import signs

_PROFILE_ROWS = (1024, form.MAX_PROFILED)  # a quarter of the site's rows, within these bounds


def evidence(gradients: np.ndarray, profile: form.Arrays, outputs: int) -> dict[str, np.ndarray]:
    shapes = form.shapes(sketch_size=gradients.shape[1], outputs=outputs)
    padded = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    for name, values in {"gradients": gradients, **profile}.items():
        padded[name][tuple(map(slice, values.shape))] = values
    return padded


def profile(
    labels: np.ndarray,
    views: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
    *,
    regression: bool,
) -> dict[str, np.ndarray]:
    """`views` gives some rows as `projected` has them. The site's labels only pick the group."""
    if regression:
        labels = np.digitize(labels, form.TARGET_CUTS)
    sizes = np.bincount(labels.astype(np.int64))
    groups = np.flatnonzero(sizes >= MIN_ROWS)[: form.MAX_GROUPS]
    if not len(groups):
        return {}
    quota = int(np.clip(len(labels) // 4, *_PROFILE_ROWS)) // len(groups)
    counts = np.minimum(sizes[groups], quota)
    rows = [
        rng.choice(np.flatnonzero(labels == group), count, replace=False)
        for group, count in zip(groups, counts, strict=True)
    ]
    features = views(np.concatenate(rows))
    means = np.add.reduceat(features, counts.cumsum() - counts) / counts[:, None]
    return {
        "groups": groups,
        "counts": counts,
        "shares": sizes[groups] / len(labels),
        "means": means,
        "scatter": _scatter(features - means.repeat(counts, axis=0), len(groups)),
    }


def projected(view: np.ndarray, seed: int) -> np.ndarray:
    """Rows of any width as rows of FEATURES values, alike at all sites."""
    if view.shape[1] > form.FEATURES:
        view = view @ _projection(view.shape[1], seed)
    return np.pad(view, ((0, 0), (0, form.FEATURES - view.shape[1]))).astype(np.float64)


def _scatter(residuals: np.ndarray, groups: int) -> np.ndarray:
    """Sums of at least MIN_ROWS residuals, scaled to vary as single rows do.

    A covariance matrix would say the same, but shows the row of anyone alone in a rare category.
    """
    batches = min(len(residuals) // MIN_ROWS, form.MAX_BATCHES)
    if batches < 2:
        return residuals[:0]
    padded = np.pad(residuals, ((0, -len(residuals) % batches), (0, 0)))
    sums: np.ndarray = padded.reshape(-1, batches, residuals.shape[1]).sum(axis=0)
    # Taking out the means took some of the variation with it.
    kept = 1 - max(1 / batches, groups / len(residuals))
    sums *= math.sqrt(batches / len(residuals) / kept)
    return sums


@lru_cache(maxsize=1)
def _projection(width: int, seed: int) -> np.ndarray:
    table: np.ndarray = signs(width * form.FEATURES, seed, "features") / np.float32(width**0.5)
    return table.reshape(width, form.FEATURES)
