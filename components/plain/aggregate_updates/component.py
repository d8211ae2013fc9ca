"""Global aggregation: joins the sites' updates into the next model.

Sites count by `weights` or `shares`, or else by their rows. One with weight 0 is not read.

It fails if an update was made from another model or on other columns, holds NaN or infinity, or is
not among the weights.
"""

from kfp.dsl import Artifact, Input, Model, Output

from fedloom.kubeflow.signature import component


@component
def aggregate_updates(
    updates: Input[list[Model]],
    new_model: Output[Model],
    model: Input[Model] = None,
    weights: Input[Artifact] = None,
    shares: dict[str, float] | None = None,
    aggregation: str = "mean",
    mlflow_run: str = "",
    mlflow_uri: str = "",
) -> None:
    from fedloom.kubeflow.tasks import keyless
    from fedloom.plain.aggregating import aggregate
    from fedloom.plain.run_log import RunLog

    with keyless():
        run = RunLog(mlflow_run, mlflow_uri)
        aggregate(updates, model, weights, shares, aggregation, new_model=new_model, run=run)
