"""The examples of reuse on a real backend. MLflow shows what they made."""

import os
from pathlib import Path

import mlflow
import pytest
import safetensors.numpy

from tests.support import plain

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(2400)]
DEMO = "/opt/fedloom/demo"


def run_logged(training, file):
    """The run's metrics, and the folder of the model that it logged."""
    client = mlflow.MlflowClient(training.mlflow_url)
    run = client.create_run(client.create_experiment(training.name)).info.run_id
    training.run_own(file, mlflow_run=run, mlflow_uri="http://fedloom-mlflow:5000")
    return client.get_run(run).data.metrics, client.download_artifacts(run, "models/round-1", ".")


def test_train_gate_promote_score(training):
    sites = {name: f"{DEMO}/{name}.csv" for name in ("site-1", "site-2")}
    keys = {"label": "digit", "ignore": [], "model": "linear", "rounds": 1}
    training.write({name: {} for name in sites}, data=sites, **keys)
    plain.compiled("gated.py", training.file, os.environ["IMAGE"], "gated.yaml")
    pods = training.run_own("gated.yaml", batch=f"{DEMO}/test.csv", least_accuracy=0.5)

    client = mlflow.MlflowClient(training.mlflow_url)
    assert client.get_model_version_by_alias(training.name, "champion").version == "1"
    assert [pod.phase for pod in pods if pod.task == "score-batch"] == ["Succeeded"] * 2


def test_a_round_from_the_five_components_gives_the_embedded_weights(training, here):
    example = plain.compiled("five_steps.py", os.environ["IMAGE"], "five.yaml")
    metrics, model = run_logged(training, "five.yaml")

    assert (metrics["overlap/shared_ids"], metrics["routing/samples"]) == (200, 700)
    expected = plain.embedded_five_steps(example, here)
    assert plain.weights_of(model) == pytest.approx(expected, abs=1e-4)  # other processors


def test_an_own_trainer_with_our_weighting_and_aggregation(training):
    plain.compiled("own_trainer.py", os.environ["IMAGE"], "own.yaml")
    metrics, model = run_logged(training, "own.yaml")

    assert (metrics["site_weight/west"], metrics["sites_present"]) == (0, 3)
    assert safetensors.numpy.load_file(Path(model, "state_dict.safetensors"))["2.bias"].shape == (
        2,
    )
