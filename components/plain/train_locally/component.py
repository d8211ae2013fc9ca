"""Local training: trains a model for one round on one site's Dataset.

With no `model` it makes one from this site's columns alone. Tables of several sites are then scaled
differently, and their updates cannot be joined: give each the model of `register_ids`.

It fails if the Dataset cannot be read or does not fit the model, or if the model is no network.
"""

from typing import Any

from kfp.dsl import Artifact, Dataset, Input, Metrics, Model, Output

from fedloom.kubeflow.signature import component


@component
def train_locally(
    data: Input[Dataset],
    update: Output[Model],
    evidence: Output[Artifact],
    gradients: Output[Dataset],
    metrics: Output[Metrics],
    model: Input[Model] = None,
    samples: Input[Dataset] = None,
    routed: Input[Dataset] = None,
    site: str = "",
    label: str = "",
    settings: dict[str, Any] | None = None,
    mlflow_run: str = "",
    mlflow_uri: str = "",
) -> None:
    from fedloom.kubeflow.tasks import keyless
    from fedloom.plain.model import given_settings
    from fedloom.plain.run_log import RunLog
    from fedloom.plain.training import train

    with keyless():
        keys, run = given_settings(settings, label=label), RunLog(mlflow_run, mlflow_uri)
        made = {"update": update, "evidence": evidence, "gradients": gradients, "metrics": metrics}
        train(data, model, site, keys, samples=samples, routed=routed, run=run, **made)
