"""A training as a pipeline of its own, written to a file."""

import re
from pathlib import Path

from kfp import compiler, dsl

from fedloom.errors import InputError
from fedloom.names import slug
from fedloom.pipelines.wiring import Deployment


def write(deployment: Deployment, out: Path, training_id: str, time_limit: int | None) -> None:
    """Keys are made beside `out` if the file lists none. A `time_limit` needs KFP 2.17."""
    if out.suffix not in (".yaml", ".yml"):
        raise InputError(f"The pipeline's file needs a name that ends in .yaml, not {out.name}.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        _refuse_to_replace_other_file(out)
        keyed = deployment.with_keys(out.parent)
        compiler.Compiler().compile(_pipeline(keyed, training_id, time_limit), str(out))
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or out}: {error.strerror}.") from None


def _pipeline(
    deployment: Deployment, default_id: str, time_limit: int | None
) -> dsl.graph_component.GraphComponent:
    def with_default(training_id: str = default_id) -> None:
        """Federated training with fedloom.

        Args:
            training_id: The same id resumes a training. Left empty, it is this run's id.
        """
        deployment.add_tasks(training_id, after=())

    def without_default(training_id: str) -> None:
        """One party of a federated training with fedloom.

        Args:
            training_id: The id that all parties have agreed on.
        """
        deployment.add_tasks(training_id, after=())

    needs_id = len(deployment.parties) == 1 and not default_id
    name = re.sub(r"[_-]+", "-", f"fedloom-{slug(deployment.federation.name)}").rstrip("-")
    config = dsl.PipelineConfig(active_deadline_seconds=time_limit) if time_limit else None
    body = without_default if needs_id else with_default
    return dsl.pipeline(body, name=name, pipeline_config=config)


def _refuse_to_replace_other_file(out: Path) -> None:
    """`-o loans.yaml` is an easy slip, and would replace the federation file."""
    content = out.read_bytes() if out.exists() else b""
    if content and not content.startswith(b"# PIPELINE DEFINITION"):
        raise InputError(f"{out} exists and is not a compiled pipeline. Choose another name.")
