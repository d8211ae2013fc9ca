"""A site's evidence as the coordinator gets it under secure sums: coarser, blurred and turned.

Noise is drawn from a hash of the values that it hides. Nobody else can foresee it, sending the
same values again shows nothing new, and every runner still gives the same weights.
"""

import hashlib
import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.methods.blinding import subkey
from fedloom.methods.weighting import evidence as form
from fedloom.methods.weighting.sketch import SKETCH_SIZE, signs
from fedloom.privacy.rotation import BLOCK, Array, Rotation, normal

# The coordinator has the sum both plain and turned. Without this share of noise in each sketch,
# the late rounds' tiny sums would each give it one exact direction of every site's gradient.
BLUR = 0.03
# Each class mean varies as if so many more rows were added or taken away. Or pooled sums, less the
# means of the large classes, would leave the few rows of a small one.
_HIDING_ROWS = 5
_COUNT_STEP, _SHARE_STEPS = 1.25, 20


def sketch_size(parameters: int) -> int:
    """At most a quarter of a model, since whoever has the group key can undo the rotation."""
    quarter = 2 ** int(math.log2(max(parameters // 4, BLOCK)))
    return min(parameters, quarter, SKETCH_SIZE)


def coarser(sketches: NDArray[np.floating], size: int, seed: int) -> Array:
    """The same directions in every round: fresh ones would add up to the whole."""
    length = sketches.shape[-1]
    if size == length:
        return sketches.astype(np.float64)
    folded = np.zeros((*sketches.shape[:-1], length + -length % size))
    folded[..., :length] = sketches * signs(length, seed, "coarser")
    result: Array = folded.reshape(*sketches.shape[:-1], -1, size).sum(axis=-2)
    return result


@lru_cache(maxsize=2)  # a round needs its own and the last one's
def round_rotation(group_key: bytes, round: int, size: int) -> Rotation:
    """New in each round. One that lasted could be solved for, from the sums."""
    return Rotation(subkey(group_key, "sketches", round), size)


def sketches(update: Array, gradients: Array, now: Rotation, before: Rotation) -> dict[str, Array]:
    """The influence sets this round's gradient beside last round's updates."""
    rows = np.vstack([update, gradients])
    noise = _noise(rows)
    noise *= BLUR * np.sqrt(np.vecdot(rows, rows) / np.vecdot(noise, noise))[:, None]
    rows += noise
    turned = now.turn(rows)
    return {
        "update": turned[0],
        "gradients": turned[1:],
        "gradient": before.turn(rows[1:].mean(axis=0)),
    }


def profile(evidence: form.Arrays, rotation: Rotation) -> dict[str, Array]:
    counts, means, scatter = (
        evidence[k].astype(np.float64) for k in ("counts", "means", "scatter")
    )
    held, drawn = counts > 0, scatter[scatter.any(axis=1)]
    deviations = np.sqrt(np.square(drawn).mean(axis=0)) if len(drawn) else means.any(axis=0)
    means[held] += _noise(means[held]) * deviations * _HIDING_ROWS**0.5 / counts[held, None]
    # Exact counts, taken from the site's rows, would tell those of its small classes.
    steps = np.floor(np.log(counts[held] / limits.MIN_ROWS) / np.log(_COUNT_STEP))
    counts[held] = limits.MIN_ROWS * _COUNT_STEP**steps
    return {
        "groups": evidence["groups"].astype(np.float64),
        "counts": counts,
        "shares": np.floor(evidence["shares"] * np.float64(_SHARE_STEPS)) / _SHARE_STEPS,
        "means": rotation.turn(means),
        "scatter": rotation.turn(scatter),
    }


def effective_counts(counts: NDArray[np.floating]) -> Array:
    """Of how many rows a mean without noise would vary as much."""
    rows = counts.astype(np.float64) * _COUNT_STEP**0.5  # the middle of the step
    effective: Array = rows**2 / (rows + _HIDING_ROWS)
    return effective


def _noise(values: Array) -> Array:
    return normal(hashlib.sha256(values.tobytes()).digest(), values.size).reshape(values.shape)
