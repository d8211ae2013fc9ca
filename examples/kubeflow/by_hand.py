"""Horizontal mode from the components' YAML files: python by_hand.py FILE IMAGE by-hand.yaml

It needs only kfp. FILE lists every party's public key, and the Secret fedloom-<party> holds its
private one.
"""

import sys
from pathlib import Path

import yaml
from kfp import compiler, components, dsl, kubernetes

FILE, IMAGE, OUT = sys.argv[1:]
COMPONENTS = Path(__file__).resolve().parents[2] / "components"
TEXT = Path(FILE).read_text()
SITES = list(yaml.safe_load(TEXT)["sites"])
ROUNDS = yaml.safe_load(TEXT).get("rounds", 20)


@dsl.component(base_image=IMAGE, install_kfp_package=False)
def approve(round: int, budget: int, weights: dict):
    """Your own step. If it fails, the round's updates do not reach the model."""
    if round > budget:
        raise SystemExit(f"Round {round} is over the budget of {budget}.")
    print(f"Round {round} is approved. Its weights are {weights}.")


def step(name, party=None, after=(), **arguments):
    component = components.load_component_from_file(str(COMPONENTS / name / "component.yaml"))
    task = component(**arguments).after(*after).set_container_image(IMAGE)
    if party:
        kubernetes.use_secret_as_volume(task, f"fedloom-{party}", "/etc/fedloom/secret")
    return task.set_caching_options(False)  # a cached task would replay round 1


@dsl.pipeline
def by_hand(training_id: str = "", budget: int = 20):
    run_id = dsl.PIPELINE_JOB_ID_PLACEHOLDER
    planned = step("plan", federation=TEXT, training_id=training_id, run_id=run_id)
    training = planned.outputs["training"]

    def coordinator(name, after, **arguments):
        return [step(name, "coordinator", after, training=training, **arguments)]

    def sites(name, after, **arguments):
        return [step(name, s, after, training=training, site=s, **arguments) for s in SITES]

    first = min(SITES)
    shared = step("share_key", first, coordinator("open", []), training=training, site=first)
    aligned = coordinator("align", sites("register", [shared]))
    indexed = coordinator("index", sites("mask", aligned, round=0))
    # One turn is spare, for a round that has lost a site and is tried again.
    with dsl.ParallelFor(list(range(ROUNDS + 1)), parallelism=1):
        [due] = coordinator("next_round", indexed)
        with dsl.If(due.output > 0):
            weighed = coordinator("weigh", sites("train", [], round=due.output), round=due.output)
            approved = approve(
                round=due.output, budget=budget, weights=weighed[0].outputs["weights"]
            )
            masked = sites("mask", [approved.set_caching_options(False)], round=due.output)
            coordinator("aggregate", masked, round=due.output)
    coordinator("publish", sites("evaluate", coordinator("next_round", [due])))


compiler.Compiler().compile(by_hand, OUT)
