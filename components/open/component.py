"""Signs the job, which starts the training.

With the id of an earlier training it changes nothing, and the later steps resume that training.

It fails if MLflow refuses the login, or if the id belongs to a training with other settings.
"""

from kfp.dsl import Artifact, Input

from fedloom.kubeflow.signature import component


@component
def open(training: Input[Artifact]) -> None:
    from fedloom.components import pod

    pod.coordinate("open", training)
