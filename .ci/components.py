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
_LEAST_TRUST = "The lowest trust of a site that sent an update, for `dsl.If`."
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
    "key_folder": "Under `kfp.local`, the folder of the private keys, escaped as in a URL.",
    "weights": "Each site's share of the average, by name.",
    "trust": "Each site's trust, from 0 to 1, by name.",
    "weigh.metrics": "Weights, trust, and the held-out scores of the model that the round began "
    "with. Under secure aggregation, those are the loss alone.",
    "weigh.Output": _LEAST_TRUST,
}
PLAIN_MEANINGS = {
    "datasets": 'One for each site, named by `metadata["site"]`, or else `site-1` and on.',
    "data": "A table or arrays, in any form that a site's `data` may have.",
    "id": "The ID column.",
    "label": "The label column. A model brings its own.",
    "site": "The site's name. The default is the Dataset's `metadata[\"site\"]`.",
    "settings": "[Keys of the federation file](../../../docs/components.md#settings), such as "
    "`model` and `training`. They stay with the model.",
    "samples": "The map of samples to sites, from `register_ids`.",
    "train_locally.samples": "The map. With it, a sample that several sites hold counts once.",
    "occurrences": "How many sites hold each ID.",
    "overlap": "How many IDs each two sites share.",
    "model": "What the round begins with.",
    "register_ids.model": "The first model. There is none without `label`.",
    "update": "The trained weights, as a state dict.",
    "updates": "A state dict from each site: `train_locally`'s, or your own trainer's.",
    "evidence": "What a site is rated by, from `train_locally` or `save_evidence`.",
    "gradients": "For each training row with an ID, the loss's gradient on the model's outputs.",
    "routed": "Each site's routed gradients.",
    "train_locally.routed": "Last round's. With them, labels are those of all trusted holders.",
    "train_locally.metrics": "Held-out scores before training and, as `trained_*`, after it.",
    "metrics": "Each site's weight and trust.",
    "weights": "The artifact of `weigh_updates`: weights, trust, verdicts and notes.",
    "shares": "A weight for each site, by name.",
    "trust": MEANINGS["trust"],
    "influence": "How much each site helps each other one.",
    "memory": "What the rule keeps for the next round.",
    "previous": "Last round's `memory`.",
    "weighting": "As the key of that name: a built-in rule, or `package.module:function`.",
    "aggregation": "The same as the key, or its block, as in `{type: trimmed_mean, share: 0.1}`.",
    "new_model": "An MLflow model folder.",
    "weigh_updates.Output": _LEAST_TRUST,
    "summary": "The output of that name of a training.",
    "alias": "The default is the one that the training left to this step.",
    "force": "Moves the alias without judging the model, but never back after a rollback.",
    "promote.Output": "Whether the alias now points to this model.",
    "promote.model_uri": "The version that has the alias now, or nothing.",
    "score_batch.model": "A fedloom model.",
    "model_uri": "In place of `model`: `models:/NAME/3` or `models:/NAME@ALIAS`.",
    "format": "As the key of that name, for a file that is unlike the training's.",
    "predictions": "Parquet: the ID if there is one, `prediction`, and `p_<class>`.",
    "mlflow_run": "The id of an MLflow run to log to.",
    "mlflow_uri": "MLflow's address. The default is `MLFLOW_TRACKING_URI`.",
    "promote.mlflow_uri": "MLflow's address. The default is the training's.",
}
PLAIN_ARGUMENTS = {
    "register_ids": 'datasets=dsl.Collected(table), id="customer", label="defaulted"',
    "train_locally": 'data=table, model=model, site="de"',
    "route_gradients": "gradients=dsl.Collected(gradients), samples=samples, weights=weights",
    "weigh_updates": "updates=dsl.Collected(update), evidence=dsl.Collected(evidence)",
    "aggregate_updates": "updates=dsl.Collected(update), model=model, weights=weights",
    "promote": "summary=summary",
    "score_batch": "data=table, model=model",
}
NEVER_CACHED = ("promote", "score_batch")  # an alias moves
READABLE = (
    "Its inputs and outputs are plain artifacts, which the whole namespace can read, so it suits "
    "one trust domain. It needs no federation file, key or exchange."
)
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
    for source in sorted(FOLDER.rglob("component.py")):
        name = source.parent.name
        path = source.parent.relative_to(FOLDER).as_posix()
        module = importlib.import_module(f"fedloom.components.{path.replace('/', '.')}.component")
        component = getattr(module, name)
        with tempfile.TemporaryDirectory() as folder:
            compiler.Compiler().compile(component, f"{folder}/component.yaml")
            yield source.with_name("component.yaml"), Path(folder, "component.yaml").read_text()
        yield (
            source.with_name("README.md"),
            readme(path, str(module.__doc__), component.component_spec),
        )


def readme(path: str, doc: str, spec: Any) -> str:
    title, does, fails = doc.strip().split("\n\n")
    folder, _, name = path.rpartition("/")
    meanings = PLAIN_MEANINGS if folder else MEANINGS
    sealed = ", ".join(f"{key}={ARGUMENTS[key]}" for key in ARGUMENTS if key in spec.inputs)
    uncached = ".set_caching_options(False)" * (not folder or name in NEVER_CACHED)
    parts = [
        f"<!-- Written by `make components` from component.py. -->\n# {name}",
        READABLE if folder else "",
        f"{title}\n{does}",
        "\n".join(when(name)),
        "## Inputs",
        table(spec.inputs, name, meanings),
        "## Outputs",
        table(spec.outputs or {}, name, meanings)
        or "None: it writes to the exchange. Order tasks with `.after()`.",
        "## Failures",
        fails,
        "## Reuse",
        "```python\n"
        f'step = components.load_component_from_file("components/{path}/component.yaml")\n'
        f"task = step({PLAIN_ARGUMENTS.get(name, sealed)})\n"
        f"task.set_container_image(image){uncached}\n"
        "```",
        f"[Components]({'../' * bool(folder)}../../docs/components.md) shows the whole pipeline.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def when(name: str) -> Iterator[str]:
    for phase, title in PHASES.items():
        between = [Step.NEXT_ROUND] if phase == "round" else []
        plans = PLANS | SECURE_PLANS
        if modes := [m for m, plan in plans.items() if name in (*getattr(plan, phase), *between)]:
            yield f"- {title}, by {ACTORS[Step(name).actor]}; modes: {', '.join(modes)}."


def table(fields: Mapping[str, Any], name: str, meanings: Mapping[str, str]) -> str:
    rows = []
    for key, field in fields.items():
        kind = field.type.partition("@")[0].removeprefix("system.")
        kind = f"list of {kind}" if field.is_artifact_list else kind.replace("Struct", "dict")
        meaning = meanings.get(f"{name}.{key}") or meanings[key]
        optional = ", optional" if getattr(field, "optional", False) else ""
        rows.append(f"| `{key}` | {kind}{optional} | {meaning} |")
    return "\n".join(["| Name | Type | Meaning |", "|---|---|---|", *rows]) if rows else ""


if __name__ == "__main__":
    for path, content in files():
        path.write_text(content)
        print(path.relative_to(FOLDER.parent), file=sys.stderr)
