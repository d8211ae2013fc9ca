"""Gradient aggregation and routing: adds up masked per-sample gradients and sends them back.

Each site receives values only for the IDs that it holds.

It fails if `weigh` has not closed the round.
"""

from kfp.dsl import Artifact, Input

from fedloom.kubeflow.signature import component


@component
def route(training: Input[Artifact], round: int) -> None:
    from fedloom.components import pod

    pod.coordinate("route", training, round)
