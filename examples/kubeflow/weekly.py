"""A training between your own steps: python weekly.py loans.yaml IMAGE weekly.yaml"""

import sys

from kfp import compiler, dsl, kubernetes
from kfp.dsl import Artifact, Dataset, Input, Model, Output

import fedloom

FILE, IMAGE, OUT = sys.argv[1:]
step = dsl.component(base_image=IMAGE, install_kfp_package=False, artifact_previews=False)


@step
def prepare(export: str, table: Output[Dataset]):
    """Keeps each customer's latest row. The whole namespace can read a Dataset."""
    import pandas as pd

    pd.read_csv(export).drop_duplicates("customer", keep="last").to_parquet(table.path)


@step
def deploy(model: Input[Model], summary: Input[Artifact], folder: str):
    """Copies a model that earned the alias to the volume that KServe reads."""
    import json
    import shutil
    from pathlib import Path

    result = json.loads(Path(summary.path).read_text())
    if result["mlflow"]["alias"]:
        shutil.copytree(model.path, Path(folder, result["training_id"]), dirs_exist_ok=True)


@dsl.pipeline
def weekly():
    prepared = prepare(export="/data/loans.csv").set_caching_options(False)
    kubernetes.mount_pvc(prepared, "it-data", "/data")

    done = fedloom.pipelines.train(FILE, data={"it": prepared.outputs["table"]})

    results = {name: done.outputs[name] for name in ("model", "summary")}
    kubernetes.mount_pvc(deploy(**results, folder="/models"), "served-models", "/models")


compiler.Compiler().compile(weekly, OUT)
