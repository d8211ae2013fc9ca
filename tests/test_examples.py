"""Each example, run as its page in the docs says."""

import importlib.util
import json
import runpy
import shutil

import pandas as pd
import pytest
import safetensors.numpy

from tests.support import people, snippets
from tests.support.commands import invoke, python
from tests.support.services import ROOT, require


def follow(page, example, here):
    shutil.copytree(ROOT / "examples" / example, here / "examples" / example)
    for [script] in snippets.commands(page, "python"):
        if f"/{example}/" in script:
            runpy.run_path(script)
    for line in snippets.commands(page, "fedloom"):
        if f"examples/{example}/" in " ".join(line):
            done = invoke(*line)
            assert done.code == 0, done.error
    [summary] = here.glob("runs/*/*/summary.json")
    return json.loads(summary.read_text())


def assert_finds_site_d(summary):
    trust = {name: site["trust"] for name, site in summary["sites"].items()}
    assert trust.pop("d") < 0.1
    assert min(trust.values()) > 0.8
    assert summary["metrics"]["test"]["accuracy"] > 0.9


@pytest.mark.parametrize("loop", [[], ["--set=training={fit: hooks.py:fit}"]])
def test_the_hooks_on_the_page_train(here, loop):
    people.write(here)
    for language, file in (("yaml", "risk.yaml"), ("python", "hooks.py")):
        (here / file).write_text(snippets.blocks("docs/own-models.md", language)[0])
    figures = json.loads(invoke("run", "risk.yaml", "--json", "--set=rounds=3", *loop).out)
    assert figures["metrics"]["validation"]["auc"] > 0.85
    assert ("flagged" in figures["metrics"]["validation"]) == (not loop)


def test_horizontal(here):
    assert follow("docs/modes.md", "horizontal", here)["metrics"]["test"]["r2"] > 0.35


def test_vertical(here):
    assert follow("docs/vertical.md", "vertical", here)["metrics"]["validation"]["auc"] > 0.9
    assert pd.read_csv("scores.csv")["sites"].value_counts().to_dict() == {
        "hospital+laboratory": 39,
        "hospital": 10,
    }


def test_hybrid(here):
    summary = follow("docs/modes.md", "hybrid", here)
    assert summary["overlap"]["occurrences"] == {"1": 357, "3": 212}
    assert summary["metrics"]["validation"]["auc"] > 0.95


@pytest.mark.integration
def test_cnn_with_batch_norm_finds_the_mislabelled_site_and_loads_elsewhere(here):
    assert_finds_site_d(follow("docs/own-models.md", "cnn", here))
    shutil.move("examples/cnn/test.npz", here)
    shutil.rmtree("examples")
    script = (
        "import mlflow, numpy; rows = numpy.load('test.npz');"
        "model = mlflow.pyfunc.load_model('models:/digits/1');"
        "print((model.predict(rows['x']).prediction == rows['y']).mean())"
    )
    assert float(python(script)) > 0.9


@pytest.mark.integration
def test_segmentation_finds_the_inverted_masks_and_mlflow_serves_an_array(here):
    summary = follow("docs/tasks.md", "segmentation", here)
    assert [name for name, site in summary["sites"].items() if site["trust"] < 0.8] == ["d"]
    assert summary["metrics"]["test"]["dice"] > 0.8
    script = (
        "import mlflow, numpy; rows = numpy.load('examples/segmentation/test.npz');"
        "shares = mlflow.pyfunc.load_model('models:/lesions/1').predict(rows['x']);"
        "print(numpy.allclose(shares, numpy.load('masks.npy'), atol=1e-5))"
    )
    assert python(script).strip() == "True"


@pytest.mark.integration
def test_survival(here):
    assert follow("docs/tasks.md", "survival", here)["metrics"]["test"]["concordance"] > 0.75
    assert list(pd.read_csv("risks.csv")) == ["pid", "prediction"]


@pytest.mark.integration
def test_lora_finds_the_mislabelled_site_and_only_the_adapter_travels(here):
    require(importlib.util.find_spec("peft"), "peft")
    assert_finds_site_d(follow("docs/own-models.md", "lora", here))
    [folder] = here.glob("runs/*/*")
    adapter = safetensors.numpy.load_file(folder / "model/global.safetensors")
    assert sum(tensor.size for tensor in adapter.values()) == 6 * 2 * 2 * 4 * 768 + 2 * 769
    assert sum(file.stat().st_size for file in (folder / "exchange").rglob("*")) < 4 * 2**20
