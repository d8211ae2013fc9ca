"""What an update and its evidence must be like, whoever looks at them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import VerificationError
from fedloom.exchange.letter import Arrays, Letter
from fedloom.exchange.messages import Upload
from fedloom.methods.weighting.evidence import evidence_problem
from fedloom.methods.weighting.sketch import Sketch
from fedloom.parties.party import Party, remembered

_MAX_EVIDENCE_BYTES = 16 * 2**20


@remembered
def sketch(party: Party) -> Sketch:
    return Sketch(party.layout.trained, party.federation.seed)


def norm_of(update: NDArray[Any], trained: int) -> float:
    """Of its first `trained` values. Raises if any value is out of bounds."""
    require_moderate(update[trained:], limits.MAX_STATISTIC, "update")
    with np.errstate(over="ignore", invalid="ignore"):
        norm = math.sqrt(update[:trained] @ update[:trained])
    if not norm <= limits.MAX_UPDATE:  # no value exceeds the norm, so this is mostly skipped
        require_moderate(update[:trained], limits.MAX_UPDATE, "update")
    return norm


def evidence(
    party: Party, letter: Letter[Upload], payload: str, sketch_size: int, *sketches: str
) -> Arrays:
    """`sketches` names the further ones that it must have."""
    found = letter.arrays(payload, _MAX_EVIDENCE_BYTES)
    for values in found.values():
        require_moderate(values, limits.MAX_STATISTIC, "evidence")
    if any(name not in found or found[name].shape != (sketch_size,) for name in sketches):
        raise letter.malformed(f"its evidence lacks a sketch of {sketch_size:,} values")
    usual = {name: values for name, values in found.items() if name not in sketches}
    outputs = party.index.target.outputs
    if problem := evidence_problem(usual, sketch_size=sketch_size, outputs=outputs):
        raise letter.malformed(problem)
    return found


def require_moderate(values: NDArray[Any], limit: float, what: str) -> float:
    """Returns the largest magnitude."""
    peak = float(np.abs(values).max(initial=0))
    if not math.isfinite(peak):
        raise VerificationError(f"its {what} holds NaN or infinity")
    if peak > limit:
        raise VerificationError(f"its {what} holds huge values, over {limit:.0e}")
    return peak
