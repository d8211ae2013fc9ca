"""Writes each component's component.yaml and README.md from its component.py."""

import importlib
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from kfp import compiler

from fedloom.protocol import PLANS, SECURE_PLANS, Actor, Step

FOLDER = Path(__file__).parents[1] / "components"
# Here and not in docstrings, which KFP would copy into every task of a pipeline.
MEANINGS = {
    "federation": "The text of the federation file, with every party's public key.",
    "training_id": "The same id resumes a training. Left empty, it is `run_id`.",
    "run_id": "`dsl.PIPELINE_JOB_ID_PLACEHOLDER`. MLflow gets it as the tag `kfp.run_id`.",
    "training": "The federation and the training's id, from `plan`.",
    "site": "The site's name in the federation file.",
    "round": "The output of `next_round`.",
    "data": "Replaces the site's `data`. Give `register`, `train` and `evaluate` the same.",
    "Output": "The round to run, -1 when none is left, or 0 once this run has published.",
    "model": "An MLflow model folder that scores raw rows.",
    "model_uri": "The registered version, such as `models:/loans/3`.",
    "summary": "`summary.json`.",
    "metrics": "The published model's metrics, and each site's trust.",
    "report": "The report, which the Kubeflow UI shows.",
}
ARGUMENTS = {
    "federation": "text",
    "run_id": "dsl.PIPELINE_JOB_ID_PLACEHOLDER",
    "training": 'planned.outputs["training"]',
    "site": '"de"',
    "round": "due.output",
}
ACTORS = {
    Actor.COORDINATOR: "the coordinator",
    Actor.FIRST_SITE: "the site whose name sorts first",
    Actor.EACH_SITE: "each site",
}
PHASES = {"setup": "In set-up", "round": "In each round", "closing": "At the end"}


def files() -> Iterator[tuple[Path, str]]:
    """The content that each generated file should have, by path."""
    for source in sorted(FOLDER.glob("*/component.py")):
        name = source.parent.name
        module = importlib.import_module(f"fedloom.components.{name}.component")
        component = getattr(module, name)
        with tempfile.TemporaryDirectory() as folder:
            compiler.Compiler().compile(component, f"{folder}/component.yaml")
            yield source.with_name("component.yaml"), Path(folder, "component.yaml").read_text()
        yield (
            source.with_name("README.md"),
            readme(name, str(module.__doc__), component.component_spec),
        )


def readme(name: str, doc: str, spec: Any) -> str:
    title, does, fails = doc.strip().split("\n\n")
    arguments = ", ".join(f"{key}={ARGUMENTS[key]}" for key in ARGUMENTS if key in spec.inputs)
    parts = [
        f"<!-- Written by `make components` from component.py. -->\n# {name}",
        f"{title}\n{does}",
        "\n".join(when(name)),
        "## Inputs",
        table(spec.inputs),
        "## Outputs",
        table(spec.outputs or {})
        or "None: it writes to the exchange. Order tasks with `.after()`.",
        "## Failures",
        fails,
        "## Reuse",
        "```python\n"
        f'step = components.load_component_from_file("components/{name}/component.yaml")\n'
        f"task = step({arguments})\n"
        "task.set_container_image(image).set_caching_options(False)\n"
        "```",
        "[Components](../../docs/components.md) shows the whole pipeline.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def when(name: str) -> Iterator[str]:
    for phase, title in PHASES.items():
        between = [Step.NEXT_ROUND] if phase == "round" else []
        plans = PLANS | SECURE_PLANS
        if modes := [m for m, plan in plans.items() if name in (*getattr(plan, phase), *between)]:
            yield f"- {title}, by {ACTORS[Step(name).actor]}; modes: {', '.join(modes)}."


def table(fields: Mapping[str, Any]) -> str:
    rows = []
    for key, field in fields.items():
        kind = field.type.partition("@")[0].removeprefix("system.")
        optional = ", optional" if getattr(field, "optional", False) else ""
        rows.append(f"| `{key}` | {kind}{optional} | {MEANINGS[key]} |")
    return "\n".join(["| Name | Type | Meaning |", "|---|---|---|", *rows]) if rows else ""


if __name__ == "__main__":
    for path, content in files():
        path.write_text(content)
        print(path.relative_to(FOLDER.parent), file=sys.stderr)
