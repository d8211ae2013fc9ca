"""Contribution weighting: closes the round's list of sites and rates their uploads.

A malformed or non-finite upload is left out and named.

It fails if fewer than `quorum` sites took part, and says why each is missing.
"""

from kfp.dsl import Artifact, Input, Metrics, Output, OutputPath

from fedloom.kubeflow.signature import component


@component
def weigh(
    training: Input[Artifact],
    round: int,
    weights: OutputPath(dict),  # type: ignore[valid-type]
    trust: OutputPath(dict),  # type: ignore[valid-type]
    metrics: Output[Metrics],
) -> float:
    from fedloom.components import pod
    from fedloom.components.outputs import RoundOutputs

    return pod.weigh(training, round, RoundOutputs(weights, trust, metrics))
