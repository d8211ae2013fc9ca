"""What each party of a federation will learn, in short. docs/threat-model.md has it in full."""

from collections.abc import Iterator

from fedloom.config.federation import Federation
from fedloom.names import listed

_LABELS = {
    True: "Labels are shared (share_labels: true): a site that lacks them learns the label of "
    "every ID that it holds, from the sites that know it.",
    False: "Labels are not shared (share_labels: false): a site that lacks any is refused. One "
    "that makes labels or IDs up still learns the others' labels for those IDs.",
}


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
        learnt = "its joint score" if vertical else "their common label"
        sites += [f"for each ID that it registers, who holds it and {learnt}"]
    yield f"Each site: {'; '.join(sites)}."
    if vertical:
        yield _LABELS[federation.share_labels]
        receivers = listed(federation.scores_to) or "the sites with labels"
        yield f"Joint scores of new IDs go to {receivers}."
    model = "" if vertical and not federation.share_models else "the published model, "
    yield f"MLflow's readers: {model}metrics, and each site's name, weight and verdict."
    yield "The exchange's owner: who wrote how much, and when."
    yield "There is no differential privacy: statistics of small sites can give rows away."
