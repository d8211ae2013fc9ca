"""Drift correction, as in SCAFFOLD (Karimireddy et al., 2020), kept by each site.

Sites whose data differ pull towards different optima, and the mean of long local trainings stops
short of the pooled one. So each site subtracts from its gradients its drift: by how much they
differ from everyone's. That shows in how far its own model ended from the global one, so sites
send nothing more.
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

_TOLERANCE = 0.02  # of all the weight


def gained(own: NDArray[Any], joint: NDArray[Any], reach: float) -> NDArray[Any]:
    """What a round adds to a site's drift. With one `reach` for all, its weighted mean is 0."""
    change: NDArray[Any] = (joint - own) / reach
    return change


def still_cancel(before: Mapping[str, float], now: Mapping[str, float]) -> bool:
    """Whether drifts that cancelled under last round's weights do so under these.

    If not, they start anew, or a site that is absent or distrusted would go on pulling the model.
    """
    return sum(abs(before.get(s, 0) - now.get(s, 0)) for s in sorted({*before, *now})) < _TOLERANCE
