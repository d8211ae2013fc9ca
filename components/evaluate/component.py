"""Scores the last model on one site's held-out rows, so that it can be the best.

It runs after the `next_round` that returns -1.

If it fails, crashes or passes `deadline`, it posts an absence and the task succeeds.
"""

from kfp.dsl import Artifact, Dataset, Input

from fedloom.kubeflow.signature import component


@component
def evaluate(training: Input[Artifact], site: str, data: Input[Dataset] = None) -> None:
    from fedloom.components import pod

    pod.contribute("evaluate", training, site, data=data)
