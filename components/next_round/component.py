"""Records the finished round, updates MLflow and names the next round.

It runs before each round and once after the last. A round that did not finish is named again.

It fails if the exchange cannot be reached, or if the round has failed twice in this run. An MLflow
that is down does not stop it.
"""

from kfp.dsl import Artifact, Input

from fedloom.kubeflow.signature import component


@component
def next_round(training: Input[Artifact]) -> int:
    from fedloom.components import pod

    return pod.next_round(training)
