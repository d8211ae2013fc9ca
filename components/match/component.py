"""Private ID matching: adds a site's key to the other sites' blinded IDs.

The coordinator can then see which are equal, and nobody can test an ID alone.

It fails if a site has not registered, or has more rows than its `max_rows`. Set-up needs every
site, so the run then fails.
"""

from kfp.dsl import Artifact, Input

from fedloom.kubeflow.signature import component


@component
def match(training: Input[Artifact], site: str) -> None:
    from fedloom.components import pod

    pod.contribute("match", training, site)
