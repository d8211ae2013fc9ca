"""Drift correction, as in SCAFFOLD (Karimireddy et al., 2020), kept by the coordinator.

Sites whose data differ pull towards different optima, and the mean of long local trainings stops
short of the pooled one. So each site subtracts from its gradients its drift: by how much its mean
gradient last round differed from everyone's. That gradient can be read off the site's update, so
sites send nothing more and keep nothing.
"""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Vectors = Mapping[str, NDArray[Any]]


def next_drifts(drifts: Vectors, applied: Vectors, weights: Mapping[str, float]) -> Vectors:
    """`applied` is each weighed site's update over minus its reach: its gradient less its drift.

    The result has a weighted mean of 0, so the corrections leave the average itself alone. Any
    other site keeps its drift.
    """
    gradients = {site: drifts[site] + applied[site] for site in applied}
    mean = sum(weights[site] * gradient for site, gradient in gradients.items())
    return {**drifts, **{site: gradient - mean for site, gradient in gradients.items()}}
