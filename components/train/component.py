"""Local training: trains the round's model on one site's rows.

It also scores the incoming model on the site's held-out rows.

If it fails or passes `deadline` in a round, it posts an absence and the task succeeds, so that the
round can go on with a quorum. A site that is killed twice in a row sits out the rest of the run. In
round 0 the task fails.
"""

from kfp.dsl import Artifact, Dataset, Input

from fedloom.kubeflow.signature import component


@component
def train(training: Input[Artifact], site: str, round: int, data: Input[Dataset] = None) -> None:
    from fedloom.components import pod

    pod.contribute("train", training, site, round, data)
