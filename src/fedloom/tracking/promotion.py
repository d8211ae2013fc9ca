"""Whether a model may take the alias."""

from collections.abc import Mapping
from typing import NamedTuple

from fedloom.methods.paired import Contest
from fedloom.methods.weighting.verdicts import DISPUTED
from fedloom.names import listed
from fedloom.summary import Summary

_LOWER_IS_BETTER = ("loss", "log_loss", "mae", "rmse")


class Holder(NamedTuple):
    """The version that has the alias now."""

    uri: str
    hash: str | None  # None if fedloom did not register it
    is_same: bool = True  # with the same hash: whether it has the same threshold too


def objection(summary: Summary, holder: Holder | None, require: Mapping[str, float]) -> str | None:
    """Why the alias must stay, as the end of a sentence. None if it may move."""
    rivals = {"the best constant answer": summary.against_constant}
    if holder is not None:
        if holder.hash != summary.model_hash:
            rivals["that version"] = summary.against.get(holder.hash or "", Contest())
        elif holder.is_same:
            return "training gave no other model than that one"
    if summary.start_hash and summary.start_hash != (holder and holder.hash):
        rivals[f"its start {summary.start_from}"] = summary.against[summary.start_hash]
    for name, contest in rivals.items():
        if contest.lost_on_test:
            return f"on the test set, the model is clearly worse than {name}"
    if not any(summary.metrics.values()):
        return "no rows were held out and there is no test set, so nothing speaks for the model"
    disputed = any(site.verdict.startswith(DISPUTED) for site in summary.sites.values())
    if disputed and not summary.metrics.get("test"):  # the held-out rows side with the larger camp
        return "the sites' labels disagree, and neither a majority nor a test set says who is right"
    for name, contest in rivals.items():
        if contest.won is None:
            return f"the model could not be compared with {name}"
        if not contest.won:
            return f"the model does not beat {name} by more than chance"
    if summary.missed_best_round:
        return f"the model's round lacked {listed(summary.missed_best_round)}"
    return _shortfall(summary, require)


def _shortfall(summary: Summary, require: Mapping[str, float]) -> str | None:
    for key, rows in (("validation", "held-out rows"), ("test", "the test set")):
        scores = summary.metrics.get(key, {})
        for metric, bound in require.items() if scores else ():
            wanted, value = f"mlflow.require asks for {metric} {bound:g}", scores.get(metric)
            if value is None:
                return f"{wanted}, but on {rows} there is only {listed(scores)}"
            if value > bound if metric in _LOWER_IS_BETTER else value < bound:
                return f"{wanted}, but on {rows} it is {value:.4g}"
    return None
