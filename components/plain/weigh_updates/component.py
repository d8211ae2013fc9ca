"""Contribution weighting: rates the sites' updates, and gives each a weight and a trust.

An update with NaN or infinity gets weight 0. With no `evidence`, weights follow rows, and overlong
updates are shortened if there is a `model` to measure them from.

It fails if the updates are of different models or columns, or if none can be used.
"""

from kfp.dsl import Artifact, Input, Metrics, Model, Output, OutputPath

from fedloom.kubeflow.signature import component


@component
def weigh_updates(
    updates: Input[list[Model]],
    weights: Output[Artifact],
    shares: OutputPath(dict),  # type: ignore[valid-type]
    trust: OutputPath(dict),  # type: ignore[valid-type]
    influence: Output[Artifact],
    memory: Output[Artifact],
    metrics: Output[Metrics],
    evidence: Input[list[Artifact]] = None,
    model: Input[Model] = None,
    previous: Input[Artifact] = None,
    weighting: str = "contribution",
    mlflow_run: str = "",
    mlflow_uri: str = "",
) -> float:
    from fedloom.components.outputs import RoundOutputs
    from fedloom.kubeflow.tasks import keyless
    from fedloom.plain.run_log import RunLog
    from fedloom.plain.weighing import weigh

    with keyless():
        run = RunLog(mlflow_run, mlflow_uri)
        made = {"weights": weights, "influence": influence, "memory": memory}
        rated = weigh(updates, evidence, model, previous, weighting, run=run, **made)
        return RoundOutputs(shares, trust, metrics).fill(rated.shares, {"round": rated.round})
