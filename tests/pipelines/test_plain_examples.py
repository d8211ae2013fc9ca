"""The examples of reuse under kfp.local's SubprocessRunner, run as the docs say."""

import json

import mlflow
import pandas as pd
import pytest
import safetensors.torch
import torch

from tests.support import loans, plain, snippets
from tests.support.commands import python
from tests.support.services import ROOT

SLOW = pytest.mark.integration


def run_locally(here, arguments=""):
    """The folder of each task that ran once, by name."""
    [snippet] = snippets.blocks("docs/kubeflow.md", "python")
    python(snippet.replace('.yaml")()', f'.yaml")({arguments})'))
    return {file.parent.name: file.parent for file in here.rglob("executor_output.json")}


@pytest.mark.parametrize("name", ["own_trainer.py", "five_steps.py", "gated.py"])
def test_an_example_is_under_60_lines(name):
    assert len((ROOT / "examples/kubeflow" / name).read_text().splitlines()) < 60


@SLOW
def test_an_own_trainer_with_our_weighting_and_aggregation(here):
    plain.compiled("own_trainer.py", "python:3", "loans.pipeline.yaml")
    tasks = run_locally(here)

    shares = json.loads((tasks["weigh-updates"] / "shares").read_text())
    assert shares == pytest.approx({"east": 1 / 3, "north": 1 / 3, "south": 1 / 3, "west": 0})
    state = safetensors.torch.load_file(
        tasks["aggregate-updates"] / "new_model/state_dict.safetensors"
    )
    sound = [torch.load(file) for file in sorted(here.rglob("train/update"))[:3]]
    torch.testing.assert_close(state, {key: sum(x[key] for x in sound) / 3 for key in sound[0]})


@SLOW
def test_a_round_from_the_five_components_gives_the_embedded_weights(here):
    example = plain.compiled("five_steps.py", "python:3", "loans.pipeline.yaml")
    tasks = run_locally(here)

    ours = plain.weights_of(tasks["aggregate-updates"] / "new_model")
    assert ours == pytest.approx(plain.embedded_five_steps(example, here), abs=1e-6)
    routed = pd.read_parquet(tasks["route-gradients"] / "routed")
    assert len(routed) == 900 and routed["weight"].max() == 2


@SLOW
def test_train_gate_promote_score_with_the_keys_that_it_has_just_made(here):
    file = loans.on_disk(here, rounds=1, privacy={"secure_aggregation": False})
    plain.compiled("gated.py", file, "python:3", "loans.pipeline.yaml")
    loans.table(500, 30).drop(columns="defaulted").to_csv("new.csv", index=False)
    tasks = run_locally(here, f"batch='{here}/new.csv'")

    assert json.loads((tasks["publish"] / "summary").read_text())["mlflow"]["alias"] is None
    client = mlflow.MlflowClient(f"sqlite:///{here}/mlflow.db")
    assert client.get_model_version_by_alias("loans", "champion").version == 1
    scored = pd.read_parquet(tasks["score-batch"] / "predictions")
    assert (scored["prediction"] == loans.table(500, 30)["defaulted"].to_numpy()).mean() > 0.7
