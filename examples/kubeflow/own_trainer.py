"""Your trainer, our weighting and aggregation: python own_trainer.py IMAGE own-trainer.yaml"""

import sys
from pathlib import Path

from kfp import compiler, components, dsl
from kfp.dsl import Artifact, Model, Output

IMAGE, OUT = sys.argv[1:]
PLAIN = Path(__file__).resolve().parents[2] / "components/plain"


def step(name, **arguments):
    component = components.load_component_from_file(str(PLAIN / name / "component.yaml"))
    return component(**arguments).set_container_image(IMAGE)


@dsl.component(base_image=IMAGE, install_kfp_package=False, artifact_previews=False)
def train(site: str, update: Output[Model], evidence: Output[Artifact]):
    """Plain PyTorch on made-up rows, but for one call. The site `west` has its labels inverted."""
    import torch

    from fedloom.plain.evidence import save_evidence

    torch.manual_seed(0)  # all sites start from the same weights
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 2))
    torch.manual_seed(sum(site.encode()))
    inputs = torch.randn(600, 8)
    labels = ((inputs[:, :3].sum(dim=1) > 0) ^ (site == "west")).long()

    save_evidence(evidence.path, model, inputs, labels, site=site, classes=2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    for rows in torch.arange(600).repeat(5).split(50):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
        optimizer.step()
    torch.save(model.state_dict(), update.path)
    update.metadata["site"] = site


@dsl.pipeline
def own_trainer(mlflow_run: str = "", mlflow_uri: str = ""):
    logged = {"mlflow_run": mlflow_run, "mlflow_uri": mlflow_uri}
    with dsl.ParallelFor(["north", "south", "east", "west"]) as site:
        update, evidence = map(train(site=site).outputs.get, ("update", "evidence"))
    lists = {"updates": dsl.Collected(update), "evidence": dsl.Collected(evidence)}
    weights = step("weigh_updates", **lists, **logged).outputs["weights"]
    step("aggregate_updates", updates=dsl.Collected(update), weights=weights, **logged)


compiler.Compiler().compile(own_trainer, OUT)
