"""Checks the federation and fixes the training's id.

It is the first task of every pipeline and needs no key. The other tasks read its output, so that
the public keys stand in the pipeline once.

It fails if the federation is not valid, or if neither `training_id` nor `run_id` is given.
"""

from kfp.dsl import Artifact, Output

from fedloom.kubeflow.signature import component


@component
def plan(
    federation: str,
    training: Output[Artifact],
    training_id: str = "",
    run_id: str = "",
    key_folder: str = "",
) -> None:
    from fedloom.components import pod

    pod.plan(federation, training_id, run_id, training, key_folder)
