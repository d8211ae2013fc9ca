"""Batch scoring: scores the raw rows of a Dataset, as `fedloom predict` does.

For a vertical model, the Dataset is a folder with a file for each site, such as `bank.csv`. A model
with code of its own runs that code.

It fails if the model cannot be found, or if the rows lack its columns.
"""

from typing import Any

from kfp.dsl import Dataset, Input, Model, Output

from fedloom.kubeflow.signature import component


@component
def score_batch(
    data: Input[Dataset],
    predictions: Output[Dataset],
    model: Input[Model] = None,
    model_uri: str = "",
    format: dict[str, Any] | None = None,
    mlflow_uri: str = "",
) -> None:
    from fedloom.kubeflow.tasks import keyless
    from fedloom.plain import serving

    with keyless():
        serving.score(data, model, model_uri, format or {}, mlflow_uri, predictions=predictions)
