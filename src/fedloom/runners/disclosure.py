"""What each party of a federation will learn, in short. docs/threat-model.md has it in full."""

from collections.abc import Iterator

from fedloom.config.federation import Federation
from fedloom.names import listed


def describe(federation: Federation) -> Iterator[str]:
    vertical, with_ids = federation.mode == "vertical", federation.uses_ids
    coordinator = ["row counts", "class names and counts", "score histograms"]
    if not vertical:
        coordinator += ["column statistics", "each site's update, gradient and class means"]
    if with_ids:
        coordinator += ["which sites hold each pseudonym"]
    if federation.share_models:
        coordinator += ["each site's model and column statistics"]
    yield f"The coordinator: {', '.join(coordinator)}. No raw ID, row or single label."
    sites = ["the others' row counts, weights and trust"]
    if not vertical:
        sites += ["every global model", "the pooled column statistics"]
    if with_ids:
        sites += ["for each ID that it registers, who holds it and its label"]
    if vertical:
        sites[-1] += " and joint score"
    yield f"Each site: {'; '.join(sites)}."
    if vertical:
        receivers = listed(federation.scores_to) or "the sites with labels"
        yield f"Joint scores of new IDs go to {receivers}."
    model = "" if vertical and not federation.share_models else "the published model, "
    yield f"MLflow's readers: {model}metrics, and each site's name, weight and verdict."
    yield "The exchange's owner: who wrote how much, and when."
    yield "There is no differential privacy: statistics of small sites can give rows away."
