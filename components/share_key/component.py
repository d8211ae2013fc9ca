"""Seals a group key to the other sites.

The sites derive their pseudonyms and the pads of blind routing from this key. The coordinator never
has it.

It fails if the site's settings are not the job that the coordinator signed.
"""

from kfp.dsl import Artifact, Input

from fedloom.kubeflow.signature import component


@component
def share_key(training: Input[Artifact], site: str) -> None:
    from fedloom.components import pod

    pod.contribute("share_key", training, site)
