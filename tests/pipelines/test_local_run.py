"""The compiled pipeline under kfp.local's SubprocessRunner, run as the docs say."""

import json

import pytest

from fedloom.cli.kubeflow import compile_pipeline
from tests.support import loans, snippets
from tests.support.commands import python

pytestmark = pytest.mark.integration  # each task is a cold process


@pytest.mark.parametrize("mode", ["horizontal", "vertical"])
def test_the_pipeline_gives_the_embedded_model(mode, here, monkeypatch):
    model = "trees" if mode == "horizontal" else "linear"
    compile_pipeline(loans.on_disk(here, mode, model=model))
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(here / "loans-keys"))

    [snippet] = snippets.blocks("docs/kubeflow.md", "python")
    python(snippet)

    [out] = here.glob("local_outputs/*/publish")
    summary, expected = (
        json.loads((out / "summary").read_text()),
        loans.embedded(here / "run", mode, model=model),
    )
    assert summary["rounds"] == 2
    assert summary["best_round"] > 0
    assert summary["model_hash"] == expected.model_hash
    assert (out / "model/MLmodel").is_file()
    assert (out / "model_uri").read_text() == "models:/loans/1"
    assert json.loads((out / "trust").read_text()) == {
        s: x.trust for s, x in expected.sites.items()
    }
    weighed = json.loads(max(here.glob("local_outputs/**/weigh*/weights")).read_text())
    assert weighed == json.loads((out / "weights").read_text())
    assert weighed == {site: own.weight for site, own in expected.sites.items()}
    assert "<html" in (out / "report").read_text()
    artifacts = json.loads((out / "executor_output.json").read_text())["artifacts"]
    shown = {name: artifact["artifacts"][0]["metadata"] for name, artifact in artifacts.items()}
    assert shown["metrics"]["validation_loss"] == expected.metrics["validation"]["loss"]
    assert shown["model"]["mlflow_run_id"] == summary["mlflow"]["run_id"]
