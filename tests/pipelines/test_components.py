import runpy

import pytest
from kfp import components, dsl

from fedloom.protocol import PLANS, SECURE_PLANS
from tests.support import snippets
from tests.support.services import ROOT

STEPS = sorted(
    {str(step) for plan in (*PLANS.values(), *SECURE_PLANS.values()) for step in plan.training}
)


def test_generated_files_match_the_source():
    expected = dict(runpy.run_path(str(ROOT / ".ci/components.py"))["files"]())
    assert {path.parent.name for path in expected} == {"plan", *STEPS}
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
