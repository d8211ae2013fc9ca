"""ID registration: finds which site holds which sample, and makes the first model.

With `id` alone it maps any tables. With `label` it also settles the columns, their scaling and the
classes over all sites, so that each trains the same model. Rows with no label are then left out.

It fails if a Dataset cannot be read or lacks the ID or the label, or if two name the same site.
"""

from typing import Any

from kfp.dsl import Artifact, Dataset, Input, Model, Output

from fedloom.kubeflow.signature import component


@component
def register_ids(
    datasets: Input[list[Dataset]],
    samples: Output[Dataset],
    occurrences: Output[Dataset],
    overlap: Output[Artifact],
    model: Output[Model],
    id: str = "",
    label: str = "",
    settings: dict[str, Any] | None = None,
    mlflow_run: str = "",
    mlflow_uri: str = "",
) -> None:
    from fedloom.kubeflow.tasks import keyless
    from fedloom.plain.model import given_settings
    from fedloom.plain.run_log import RunLog
    from fedloom.plain.samples import register

    with keyless():
        keys, run = given_settings(settings, id=id, label=label), RunLog(mlflow_run, mlflow_uri)
        register(
            datasets,
            keys,
            samples=samples,
            occurrences=occurrences,
            overlap=overlap,
            model=model,
            run=run,
        )
