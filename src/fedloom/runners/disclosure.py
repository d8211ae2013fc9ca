"""What each party of a federation will learn, in short. docs/threat-model.md has it in full."""

from collections.abc import Iterator

from fedloom.config.federation import Federation
from fedloom.names import listed
from fedloom.privacy import gate

_LABELS = {
    True: "Labels are shared (share_labels: true): a site that lacks them learns the label of "
    "every ID that it holds, from the sites that know it.",
    False: "Labels are not shared (share_labels: false): a site without them gets only sums "
    "over all its rows, with noise for label_epsilon: {epsilon:g}.",
}


def describe(federation: Federation) -> Iterator[str]:
    vertical, with_ids = federation.mode == "vertical", federation.uses_ids
    yield from gate.described(federation)
    yield "No raw ID, row or single label reaches the coordinator."
    sites = ["the others' row counts, weights and trust"]
    if not vertical:
        sites += ["every global model", "the pooled column statistics"]
    if with_ids:
        learnt = "if it has labels, its joint score" if vertical else "their common label"
        learnt = "" if federation.is_private else f" and {learnt}"
        sites += [f"for each ID that it registers, who holds it{learnt}"]
    yield f"Each site: {'; '.join(sites)}."
    if with_ids and federation.has_one_owner and not federation.is_private:
        yield (
            "The file lists no keys, so one owner has them all. With listed keys, sites learn each "
            f"other's labels only under {'privacy.label_holders or ' * vertical}share_labels."
        )
    if with_ids and not federation.matches_privately:
        yield "Matching is keyed: a site with the coordinator's key can test any ID."
    if with_ids and not federation.coordinator.site:
        yield "The coordinator must be a third party. If it is not, add coordinator: {site: NAME}."
    if vertical:
        yield _LABELS[federation.share_labels].format(epsilon=federation.privacy.label_epsilon)
        receivers = listed(federation.scores_to) or "the sites with labels"
        yield f"Joint scores of new IDs go to {receivers}."
    model = "" if vertical and not federation.share_models else "the published model, "
    yield f"MLflow's readers: {model}metrics, and each site's name, weight and verdict."
    yield "The exchange's owner: who wrote how much, and when."
    if not federation.is_private:
        yield "Without privacy.epsilon, sums and the model can still give rows away."
