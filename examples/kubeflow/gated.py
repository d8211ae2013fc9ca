"""Train, gate, promote, score: python gated.py loans.yaml IMAGE gated.yaml"""

import sys
from pathlib import Path

import yaml
from kfp import compiler, components, dsl
from kfp.dsl import Dataset, Input, Metrics, Output

import fedloom

FILE, IMAGE, OUT = sys.argv[1:]
PLAIN = Path(__file__).resolve().parents[2] / "components/plain"
MLFLOW = yaml.safe_load(Path(FILE).read_bytes())["mlflow"]["uri"]
own = dsl.component(base_image=IMAGE, install_kfp_package=False, artifact_previews=False)


def step(name, **arguments):
    component = components.load_component_from_file(str(PLAIN / name / "component.yaml"))
    task = component(**arguments, mlflow_uri=MLFLOW).set_container_image(IMAGE)
    return task.set_caching_options(False)  # an alias moves


@own
def gate(metrics: Input[Metrics], trust: dict, least_accuracy: float) -> bool:
    """Your own rule: the model is accurate enough, and no site is suspect."""
    return metrics.metadata["validation_accuracy"] >= least_accuracy and min(trust.values()) >= 0.8


@own
def export(path: str, table: Output[Dataset]):
    import shutil

    shutil.copyfile(path, table.path)


@dsl.pipeline
def gated(batch: str, least_accuracy: float = 0.7):
    done = fedloom.pipelines.train(FILE, mlflow={"alias": "champion", "promote": False}).outputs
    passed = gate(metrics=done["metrics"], trust=done["trust"], least_accuracy=least_accuracy)
    rows = export(path=batch).set_caching_options(False)
    with dsl.If(passed.output == True):  # noqa: E712
        promoted = step("promote", summary=done["summary"]).outputs
        with dsl.If(promoted["Output"] == True):  # noqa: E712
            step("score_batch", data=rows.output, model_uri=promoted["model_uri"])


compiler.Compiler().compile(gated, OUT)
