import re
import runpy

import pytest
from kfp import components, dsl

from fedloom.protocol import PLANS, SECURE_PLANS
from tests.support import snippets
from tests.support.commands import python
from tests.support.services import ROOT

STEPS = sorted(
    {str(step) for plan in (*PLANS.values(), *SECURE_PLANS.values()) for step in plan.training}
)
PLAIN = sorted(file.parent.name for file in ROOT.glob("components/plain/*/component.py"))


def test_generated_files_match_the_source():
    expected = dict(runpy.run_path(str(ROOT / ".ci/components.py"))["files"]())
    assert {path.parent.name for path in expected} == {"plan", *STEPS, *PLAIN}
    stale = [path for path, content in expected.items() if path.read_text() != content]
    assert not stale, "Run `make components`."


@pytest.mark.parametrize("name", ["plan", *STEPS])
def test_the_readme_s_example_adds_the_task(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    [snippet] = snippets.blocks(f"components/{name}/README.md", "python")

    def load(step):
        return components.load_component_from_file(f"components/{step}/component.yaml")

    @dsl.pipeline
    def own():
        planned = load("plan")(federation="")
        due = load("next_round")(training=planned.outputs["training"])
        known = {"components": components, "dsl": dsl, "image": "own:1", "text": ""}
        exec(snippet, known | {"planned": planned, "due": due})

    executors = own.pipeline_spec.deployment_spec["executors"].values()
    [added] = [one["container"] for one in executors if one["container"]["image"] == "own:1"]
    assert name in added["args"]


@pytest.mark.parametrize("name", PLAIN)
def test_a_plain_component_s_example_adds_the_task_and_its_readme_warns_first(name, monkeypatch):
    monkeypatch.chdir(ROOT)
    page = f"components/plain/{name}/README.md"
    assert "the whole namespace can read" in (ROOT / page).read_text().split("\n\n")[1]
    [snippet] = snippets.blocks(page, "python")
    kinds = dict.fromkeys(("table", "gradients", "samples"), dsl.Dataset)
    kinds |= dict.fromkeys(("model", "update"), dsl.Model)
    kinds |= dict.fromkeys(("weights", "evidence", "summary"), dsl.Artifact)

    @dsl.pipeline
    def own():
        given = {key: dsl.importer(key, kind).output for key, kind in kinds.items()}
        with dsl.ParallelFor([1, 2]):
            for key in re.findall(r"Collected\((\w+)\)", snippet):
                given[key] = dsl.importer(key, kinds[key]).output
        exec(snippet, given | {"components": components, "dsl": dsl, "image": "own:1"})

    assert "own:1" in str(own.pipeline_spec.deployment_spec)
    task = own.pipeline_spec.root.dag.tasks[name.replace("_", "-")]
    assert task.caching_options.enable_cache == (name not in ("promote", "score_batch"))


def test_every_component_loads_and_the_plain_examples_compile_with_kfp_alone(tmp_path):
    script = """
import pathlib, runpy, sys
sys.modules.update(dict.fromkeys(("fedloom", "kfp.kubernetes", "torch", "numpy", "mlflow")))
from kfp import components
root, out = map(pathlib.Path, sys.argv[1:])
for file in root.glob("components/**/component.yaml"):
    print(components.load_component_from_file(str(file)).name)
for name in ("own_trainer", "five_steps"):
    sys.argv = ["", "own:1", f"{out}/{name}.yaml"]
    runpy.run_path(f"{root}/examples/kubeflow/{name}.py")
"""
    assert len(python(script, ROOT, tmp_path).split()) == 1 + len(STEPS) + len(PLAIN)
    texts = [file.read_text() for file in tmp_path.glob("*.yaml")]
    assert [set(re.findall(r"image: (.*)", text)) for text in texts] == [{"own:1"}] * 2
