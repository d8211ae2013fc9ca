"""Contribution weighting: closes the round's list of sites and rates their uploads.

A malformed or non-finite upload is left out and named.

It fails if fewer than `quorum` sites took part, and says why each is missing.
"""

from kfp.dsl import Artifact, Input

from fedloom.kubeflow.signature import component


@component
def weigh(training: Input[Artifact], round: int) -> None:
    from fedloom.components import pod

    pod.coordinate("weigh", training, round)
