"""Agrees on the columns, maps samples to sites and makes the first model.

With `start_from`, the first model is the one named there.

It fails if a site has not registered, or if the sites' data do not fit together.
"""

from kfp.dsl import Artifact, Input

from fedloom.kubeflow.signature import component


@component
def index(training: Input[Artifact]) -> None:
    from fedloom.components import pod

    pod.coordinate("index", training)
