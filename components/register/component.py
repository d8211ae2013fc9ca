"""ID registration: sends a site's pseudonymous IDs and column statistics.

It reads and checks the site's data, and keeps a digest by which later steps notice a change.

It fails if the data cannot be read or lacks the label or the ID. Set-up needs every site, so the
run then fails.
"""

from kfp.dsl import Artifact, Dataset, Input

from fedloom.kubeflow.signature import component


@component
def register(training: Input[Artifact], site: str, data: Input[Dataset] = None) -> None:
    from fedloom.components import pod

    pod.contribute("register", training, site, data=data)
