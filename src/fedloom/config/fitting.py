"""Which keys of the federation file go together. Each rule raises ValueError."""

from typing import TYPE_CHECKING

from fedloom import limits
from fedloom.config.blocks import KEYED, OPT_OUT, Privacy
from fedloom.config.epsilon import uncovered
from fedloom.config.learning import OF_ONE_LABEL
from fedloom.config.reporting import Threshold
from fedloom.names import listed

if TYPE_CHECKING:
    from fedloom.config.federation import Federation

_ROUTING_WEIGHTINGS = ("equal", "size", "contribution")


def check(file: Federation) -> None:
    _epsilon_covers_all(file)
    _keys_fit_together(file)
    _can_be_reported_on(file)
    _suits_its_task(file)
    _roles_fit(file)


def _epsilon_covers_all(file: Federation) -> None:
    if not file.is_private:
        if file.privacy.ranges or file.privacy.delta != Privacy().delta:
            raise ValueError("privacy.ranges and privacy.delta need privacy.epsilon")
        return
    if keys := list(dict.fromkeys(uncovered(file))):
        raise ValueError(f"privacy.epsilon does not cover {', '.join(keys)}")
    if file.task == "classification" and not file.classes:
        raise ValueError(
            "privacy.epsilon needs classes, as in classes: [no, yes], since a name read from "
            "the data could give a row away. To predict a number, set task: regression"
        )


def _keys_fit_together(file: Federation) -> None:
    if file.uses_ids and file.id is None:
        raise ValueError(f"mode: {file.mode} needs id, the column that identifies a person")
    if file.id is not None and file.id == file.label:
        raise ValueError("id and label name the same column")
    if file.classes and (file.task == "regression" or len(file.classes) < 2):
        raise ValueError("classes needs task: classification, and at least two of them")
    if file.quorum is not None and file.quorum > len(file.sites):
        raise ValueError(f"quorum is {file.quorum}, but there are {len(file.sites)} sites")
    if file.training.correct_drift and file.aggregation.type != "mean":
        raise ValueError("training.correct_drift needs aggregation: mean")
    if file.sums_securely and file.aggregation.type not in ("mean", "fedadam", "custom"):
        raise ValueError(
            f"aggregation: {file.aggregation.type} needs each site's own update, which secure "
            f"aggregation hides. If all sites agree to show theirs, add the line {OPT_OUT}"
        )
    if (least := file.privacy.min_sites or 0) > len(file.sites):
        raise ValueError(f"privacy.min_sites is {least}, but there are {len(file.sites)} sites")
    if file.model.type == "trees" and (keys := file.keys_of_networks):
        raise ValueError(f"model: trees has no use for {keys[0]}; its own keys go under model")
    if file.model.class_weight and file.task == "regression":
        raise ValueError("model.class_weight needs task: classification")
    if strangers := [name for name in file.scores_to if name not in file.sites]:
        raise ValueError(f"scores_to names {listed(strangers)}, which is not a site")
    if unusable := [key for key, used in _foreign_keys(file).items() if used]:
        raise ValueError(f"mode: {file.mode} has no use for {', '.join(unusable)}")


def _can_be_reported_on(file: Federation) -> None:
    asked = {
        "threshold": file.threshold != Threshold(),
        "report_by": file.report_by,
        "folds": file.folds,
    }
    if asked["threshold"] and file.task != "classification":
        raise ValueError("threshold needs task: classification")
    asked["threshold"] = file.threshold.aim
    for key in (key for key, used in asked.items() if used):
        if not file.reports_in_full:
            raise ValueError(f"{key} needs one label a row, and exact held-out scores")
        if not file.validation:
            raise ValueError(f"{key} needs held-out rows, but validation is 0")
    if file.folds and file.start_from:
        raise ValueError("folds would score rows that the model in start_from has trained on")
    if own := [name for name in file.report_by if name in (file.label, file.id)]:
        raise ValueError(f"report_by cannot take '{own[0]}', the label or the ID")


def _suits_its_task(file: Federation) -> None:
    if file.labels and (file.label or len({*file.labels, file.id}) <= len(file.labels)):
        raise ValueError("label lists a column twice, or the one that id names")
    if file.personalise and not file.validation:
        raise ValueError("personalise needs held-out rows to judge by, so validation over 0")
    if file.personalise and file.threshold.aim:
        raise ValueError("a threshold found for the shared model would not fit personalise's")
    if file.training.local and file.mlflow.alias:
        raise ValueError("with training.local, there is no shared model for mlflow.alias")
    if file.labels and file.task == "classification" and not file.training.loss:
        raise ValueError("several labels need task: multilabel, regression or survival")
    if file.task == "survival" and (file.label or len(file.labels) not in (0, 2)):
        raise ValueError("task: survival needs label: [TIME, EVENT]")
    if file.task == "multilabel" and file.label:
        raise ValueError("task: multilabel needs label to list two or more columns")
    if file.task == "segmentation" and (file.label or file.labels):
        raise ValueError("task: segmentation takes its masks from arrays or a loader, not label")
    if not file.has_one_label and (obstacle := file.against_shaped_target):
        what = "several labels" if file.task in OF_ONE_LABEL else f"task: {file.task}"
        raise ValueError(f"{obstacle} needs one label a row, and cannot go with {what}")


def _roles_fit(file: Federation) -> None:
    own = file.coordinator.site
    if strangers := [name for name in file.privacy.label_holders if name not in file.sites]:
        raise ValueError(f"label_holders names {listed(strangers)}, which is not a site")
    if own is not None and own not in file.sites:
        raise ValueError(f"coordinator.site names '{own}', which is not a site")
    if own is not None and file.uses_ids and not file.matches_privately:
        raise ValueError(
            f"site '{own}' cannot coordinate under matching: keyed, since it could test any ID "
            "against the other sites. Take that key out, or let a third party coordinate"
        )
    if file.matches_privately and len(file.sites) > limits.MAX_MATCHED_SITES:
        raise ValueError(
            f"private ID matching takes up to {limits.MAX_MATCHED_SITES} sites, and there are "
            f"{len(file.sites)}. With a third party as coordinator, add the line {KEYED}"
        )


def _foreign_keys(file: Federation) -> dict[str, object]:
    """The keys that belong to other modes, and whether each is set."""
    foreign: dict[str, object] = {}
    if file.uses_ids:
        # These modes train on labels and row weights that a user's loss would not see.
        foreign |= {"training.loss": file.training.loss, "training.fit": file.training.fit}
        foreign |= {"training.local": file.training.local, "personalise": file.personalise}
    if file.mode == "vertical":
        return foreign | {
            "model: trees": file.share_labels
            and any(file.model_of(site).type == "trees" for site in file.sites),
            "test": file.test is not None,
            "keep_models": file.keep_models == "all",
            "training.correct_drift": file.training.correct_drift,
            "training.metrics": file.training.metrics,
            "aggregation": file.aggregation.type != "mean",
            f"weighting: {file.weighting}": file.weighting not in _ROUTING_WEIGHTINGS,
        }
    return foreign | {
        "share_labels": file.share_labels and not file.uses_ids,
        "privacy.label_holders": file.privacy.label_holders,
        "privacy.label_epsilon": file.privacy.label_epsilon != Privacy().label_epsilon,
        "share_models": file.share_models is not None,
        "scores_to": file.scores_to,
        "a site's model": any(site.model for site in file.sites.values()),
        "a site's weight": any(site.weight for site in file.sites.values()),
    }
