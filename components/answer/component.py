"""Hidden labels: a site without labels turns the round's noisy sums into scores for the lead.

It does nothing at a site that has labels, or after round 4.

If it fails, the task succeeds and the site is absent from the round.
"""

from kfp.dsl import Artifact, Dataset, Input

from fedloom.kubeflow.signature import component


@component
def answer(training: Input[Artifact], site: str, round: int, data: Input[Dataset] = None) -> None:
    from fedloom.components import pod

    pod.contribute("answer", training, site, round, data)
