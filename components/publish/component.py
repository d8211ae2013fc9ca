"""Publishes the best model with its summary and report, and registers it in MLflow.

The alias moves only if the model has earned it. `mlflow.promote: false` leaves that to `promote`.

It fails if fewer than `quorum` sites evaluated, or if the model could not be registered. The model
then stays in the exchange, and a run with the same `training_id` registers it.
"""

from kfp.dsl import HTML, Artifact, Input, Metrics, Model, Output, OutputPath

from fedloom.kubeflow.signature import component


@component
def publish(
    training: Input[Artifact],
    model: Output[Model],
    model_uri: OutputPath(str),  # type: ignore[valid-type]
    summary: Output[Artifact],
    metrics: Output[Metrics],
    report: Output[HTML],
    weights: OutputPath(dict),  # type: ignore[valid-type]
    trust: OutputPath(dict),  # type: ignore[valid-type]
) -> None:
    from fedloom.components import pod
    from fedloom.components.outputs import Outputs

    pod.publish(training, Outputs(model, model_uri, summary, metrics, report, weights, trust))
