"""Lists the statistics of the set-up's secure sum, from the names that the sites registered.

Each site then sends the same ones with `mask`, and `index` reads only their sum.

It fails if a site has not registered.
"""

from kfp.dsl import Artifact, Input

from fedloom.kubeflow.signature import component


@component
def align(training: Input[Artifact]) -> None:
    from fedloom.components import pod

    pod.coordinate("align", training)
