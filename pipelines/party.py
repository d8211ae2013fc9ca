"""The tasks that only fedloom's own pipelines have."""

from kfp.dsl import HTML, Artifact, Dataset, Input, Metrics, Model, Output, OutputPath

from fedloom.kubeflow.signature import component


@component
def announce(training: Input[Artifact], site: str) -> None:
    from fedloom.components import pod

    pod.announce(training, site)


@component
def take_part(
    training: Input[Artifact],
    party: str,
    model: Output[Model],
    model_uri: OutputPath(str),  # type: ignore[valid-type]
    summary: Output[Artifact],
    metrics: Output[Metrics],
    report: Output[HTML],
    weights: OutputPath(dict),  # type: ignore[valid-type]
    trust: OutputPath(dict),  # type: ignore[valid-type]
    data: Input[Dataset] = None,
) -> None:
    from fedloom.components import pod
    from fedloom.components.outputs import Outputs
    from fedloom.runners import resident

    outputs = Outputs(model, model_uri, summary, metrics, report, weights, trust)
    pod.reside(resident.take_part, training, party, data, outputs)
