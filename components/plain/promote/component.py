"""Promotion: moves the alias to a training's model, if that model has earned it.

Train with `mlflow: {alias: NAME, promote: false}`, and put your own gate before this task. The
rules are those of `publish`. If the alias stays, the task succeeds and its log says why.

It fails if MLflow cannot be reached, or does not hold that training's model.
"""

from kfp.dsl import Artifact, Input, OutputPath

from fedloom.kubeflow.signature import component


@component
def promote(
    summary: Input[Artifact],
    model_uri: OutputPath(str),  # type: ignore[valid-type]
    alias: str = "",
    force: bool = False,
    mlflow_uri: str = "",
) -> bool:
    from pathlib import Path

    from fedloom.kubeflow.tasks import keyless
    from fedloom.plain import serving

    with keyless():
        promoted, holder = serving.promote(summary, alias, force, mlflow_uri)
        Path(model_uri).write_text(holder, encoding="utf-8")
        return promoted
