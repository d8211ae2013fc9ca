"""Global model aggregation: combines the sites' updates by their weights.

The result is the model that the next round starts from.

It fails if `weigh` has not closed the round.
"""

from kfp.dsl import Artifact, Input

from fedloom.kubeflow.signature import component


@component
def aggregate(training: Input[Artifact], round: int) -> None:
    from fedloom.components import pod

    pod.coordinate("aggregate", training, round)
