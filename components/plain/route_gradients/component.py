"""Gradient routing: gives each site, for each of its samples, the mean gradient of all holders.

A holder counts by its trust in `weights`, or by its number in `shares`, or else as an equal.

It fails if a site sends an ID that the map does not give it, or a gradient that is not finite.
"""

from kfp.dsl import Artifact, Dataset, Input, Output

from fedloom.kubeflow.signature import component


@component
def route_gradients(
    gradients: Input[list[Dataset]],
    samples: Input[Dataset],
    routed: Output[Dataset],
    weights: Input[Artifact] = None,
    shares: dict[str, float] | None = None,
    mlflow_run: str = "",
    mlflow_uri: str = "",
) -> None:
    from fedloom.kubeflow.tasks import keyless
    from fedloom.plain.run_log import RunLog
    from fedloom.plain.samples import route

    with keyless():
        run = RunLog(mlflow_run, mlflow_uri)
        route(gradients, samples, weights, shares, routed=routed, run=run)
