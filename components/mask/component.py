"""Secure aggregation: sends a site's weighted update under masks that cancel in the sum.

As round 0, it sends the site's column statistics and class counts in that way.

If it fails in a round, or refuses a list of sites that would not hide it, the task succeeds and
`aggregate` gives the attempt up. `next_round` then names the round again, to be run without the
site. In round 0 the task fails.
"""

from kfp.dsl import Artifact, Dataset, Input

from fedloom.kubeflow.signature import component


@component
def mask(training: Input[Artifact], site: str, round: int, data: Input[Dataset] = None) -> None:
    from fedloom.components import pod

    pod.contribute("mask", training, site, round, data)
