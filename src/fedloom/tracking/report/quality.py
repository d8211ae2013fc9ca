"""What the model predicts and how well, in plain sentences."""

from fedloom.summary import Summary
from fedloom.tracking.report.numbers import count, figure, number, span, title, with_span

_MODELS = {
    "trees": "Boosted trees",
    "linear": "A linear model",
    "additive": "An additive model",
    "mlp": "A neural network",
    "custom": "Your own model",
}
_TARGETS = {
    "multilabel": "several labels",
    "segmentation": "masks",
    "survival": "the risk of an early event",
    "multioutput": "several numbers",
    "custom": "the targets of your loss",
}
_MAX_CLASSES_NAMED = 4


def subject(summary: Summary) -> str:
    label, classes = (
        f"'{summary.label}'" if summary.label else _TARGETS.get(summary.task, "the label"),
        summary.classes,
    )
    if len(classes) > _MAX_CLASSES_NAMED:
        label += f", one of {len(classes):,} classes,"
    elif classes:
        label += f" ({', '.join(classes[:-1])} or {classes[-1]})"
    sites = summary.sites.values()
    rows = count(sum(site.rows for site in sites), "row")
    if summary.overlap:
        rows = count(summary.overlap.ids, "distinct ID")
    model = _MODELS.get(summary.model_type, "A joint model")
    verb = "predict" if summary.model_type == "trees" else "predicts"
    return f"{model} {verb} {label} from {rows} at {count(len(sites), 'site')}. {identity(summary)}"


def identity(summary: Summary) -> str:
    tracked = summary.mlflow
    if tracked and tracked.model_uri:
        *_, name, version = tracked.model_uri.split("/")
        alias = f", and has the alias {tracked.alias}" if tracked.alias else ""
        return f"The model is version {version} of '{name}'{alias}."
    if summary.model_hash is None:
        return "Each site keeps its own part of it."
    known = f"The model is '{summary.name}', with the hash {summary.model_hash[:12]}"
    return f"{known}. It is a trial, and has no version." if tracked else f"{known}."


def main_rows(summary: Summary) -> str:
    """The key of the figures that speak for the model."""
    return "test" if summary.metrics.get("test") else "validation"


def rows_name(summary: Summary, key: str) -> str:
    appraisal = summary.appraisals.get(key)
    rows = f"{appraisal.rows:,} " if appraisal else ""
    if key == "test":
        return f"the test set of {rows}rows" if rows else "the test set"
    doubted = summary.mode != "vertical" and any(s.trust < 0.5 for s in summary.sites.values())
    kind = f"rows, cross-validated in {summary.folds} folds" if summary.folds else "held-out rows"
    return f"the {'trusted ' * doubted}sites' {rows}{kind}"


def performance(summary: Summary, shown: tuple[str, ...]) -> str:
    key = main_rows(summary)
    scores, doubts = summary.metrics.get(key), summary.intervals.get(key, {})
    if not scores:
        return "No rows were held out and there is no test set, so the model has not been scored."
    main, *others = (name for name in (*shown, "loss") if scores.get(name) is not None)
    written = figure(main, scores[main])
    does = {
        "accuracy": f"is right {written} of the time",
        "rmse": f"is typically off by {written}",
        "concordance": f"has a concordance of {written}, where chance gives 0.5",
        "dice": f"has a Dice score of {written}",
        "loss": f"has a loss of {written}",
    }.get(main, f"has {title(main)} {written}")
    if main in doubts:
        does += f" ({'RMSE; ' * (main == 'rmse')}95% interval: {span(main, doubts[main])})"
    text = f"On {rows_name(summary, key)}, the model {does}"
    if (appraisal := summary.appraisals.get(key)) and main in appraisal.constant:
        usual = figure(main, appraisal.constant[main])
        text += f", against {usual} for always answering {summary.constant}"
    # Most pixels are background, so the share that is right would flatter any model.
    for other in others[:-1][: int(summary.task != "segmentation")]:
        text += f". Its {title(other)} is {with_span(other, scores[other], doubts.get(other))}"
    return f"{text}."


def decision(summary: Summary) -> str:
    """For a threshold that the user chose."""
    key = main_rows(summary)
    scores, doubts = summary.metrics.get(key, {}), summary.intervals.get(key, {})
    if summary.threshold is None:
        return ""
    text = f"It answers '{summary.positive}' from a probability of {number(summary.threshold)}"
    if None in (scores.get("sensitivity"), scores.get("specificity")):
        return f"{text}, but its accuracy was counted at 0.5." if scores else f"{text}."
    found, cleared = (
        with_span(n, scores[n], doubts.get(n)) for n in ("sensitivity", "specificity")
    )
    return f"{text}, and so finds {found} of those rows and clears {cleared} of the others."
