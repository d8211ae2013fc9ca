"""A round from the five plain components: python five_steps.py IMAGE five-steps.yaml"""

import sys
from pathlib import Path

from kfp import compiler, components, dsl
from kfp.dsl import Dataset, Output

IMAGE, OUT = sys.argv[1:]
PLAIN = Path(__file__).resolve().parents[2] / "components/plain"
SITES = ["de", "fr", "it"]


@dsl.component(base_image=IMAGE, install_kfp_package=False, artifact_previews=False)
def export(site: str, table: Output[Dataset]):
    """Made-up customers. Each site has 300, and shares 100 with the next."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(0)
    age, income = random.integers(20, 70, 700), random.normal(50, 15, 700).round(2)
    defaulted = (50 - income) / 8 + (45 - age) / 12 + random.normal(size=700) > 0
    rows = pd.DataFrame({"age": age, "income": income, "defaulted": defaulted})
    first = 200 * ["de", "fr", "it"].index(site)
    rows[first : first + 300].to_csv(table.path, index_label="customer")
    table.metadata["site"] = site


@dsl.pipeline
def five_steps(mlflow_run: str = "", mlflow_uri: str = ""):
    def step(name, **arguments):
        component = components.load_component_from_file(str(PLAIN / name / "component.yaml"))
        task = component(**arguments, mlflow_run=mlflow_run, mlflow_uri=mlflow_uri)
        return task.set_container_image(IMAGE).outputs

    with dsl.ParallelFor(SITES) as site:
        table = export(site=site).output
    columns = {"id": "customer", "label": "defaulted", "settings": {"model": "mlp"}}
    registered = step("register_ids", datasets=dsl.Collected(table), **columns)
    model, samples = registered["model"], registered["samples"]

    # A backend cannot loop over artifacts, so the tables are exported again, or taken from cache.
    with dsl.ParallelFor(SITES) as site:
        trained = step("train_locally", data=export(site=site).output, model=model, samples=samples)

    def each(name):
        return dsl.Collected(trained[name])  # KFP needs a new one for each task

    weights = step("weigh_updates", updates=each("update"), evidence=each("evidence"))["weights"]
    step("route_gradients", gradients=each("gradients"), samples=samples, weights=weights)
    step("aggregate_updates", updates=each("update"), model=model, weights=weights)


compiler.Compiler().compile(five_steps, OUT)
