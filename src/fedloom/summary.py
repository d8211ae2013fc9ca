"""What a finished training reports: `summary.json`, and the value that `fedloom.run` returns."""

from typing import Literal

from pydantic import Field

from fedloom.frozen import Frozen
from fedloom.methods.constant import RareClass
from fedloom.methods.decisions import Curves, Cut
from fedloom.methods.intervals import Interval, Intervals
from fedloom.methods.metrics import Metrics
from fedloom.methods.paired import Contest
from fedloom.methods.slices import Slice
from fedloom.methods.weighting.verdicts import Standing

# By `Summary.task`. The first is the one that sites are compared by.
MAIN_METRICS = {
    "classification": ("accuracy", "auc"),
    "regression": ("rmse", "r2"),
    "multilabel": ("f1", "auc", "accuracy"),
    "segmentation": ("dice", "accuracy"),
    "survival": ("concordance",),
    "multioutput": ("r2", "mae"),
    "custom": ("loss",),
}


class SiteSummary(Frozen):
    rows: int
    held_out_rows: int
    weight: float  # its share in the last round
    trust: float  # the factor by which its contribution scaled that share
    rounds_absent: tuple[int, ...]
    # Of the following, a site's own copy of the summary has only its own.
    absences: dict[int, str] = Field(default_factory=dict)  # why, by round
    contribution: float | None = None  # over the run; vertical: the loss that it takes off
    standing: Standing = "unrated"
    verdict: str = ""
    swapped: tuple[tuple[str, str], ...] = ()  # classes whose labels look exchanged
    metrics: Metrics = Field(default_factory=dict)  # of the published model, on its held-out rows
    alone: Metrics = Field(default_factory=dict)  # of a model that it trained alone, on the same
    together: Literal["better", "worse"] | None = None  # than that, if beyond chance
    personal: Metrics = Field(default_factory=dict)  # of its tuned copy, on its held-out rows
    personalised: bool = False  # it keeps that copy
    gain: float | None = None  # by how much the loss is lower together, paired row by row
    gain_interval: Interval | None = None
    notes: tuple[str, ...] = ()
    shared_ids: dict[str, int] = Field(default_factory=dict)  # with each other site


class ColumnEffect(Frozen):
    """In log-odds of the positive class or of `of_class`, or else in the label's units."""

    name: str
    site: str | None = None  # of a vertical model, with which `name` then begins
    importance: float  # the mean size of its effect
    of_class: str | None = None
    ordered: bool
    shape: tuple[tuple[str, float], ...]  # the mean effect at each of its typical values


class Appraisal(Frozen):
    """What the held-out rows, or the test set, show beyond the metrics."""

    rows: int
    constant: Metrics  # of the best constant answer
    curves: Curves | None = None
    groups: dict[str, tuple[Slice, ...]] = Field(default_factory=dict)  # by `report_by`'s columns
    groups_threshold: float | None = None  # at which those were counted
    errors: tuple[Slice, ...] = ()  # of a regression, by the size of its prediction


class Overlap(Frozen):
    ids: int  # distinct, over all sites
    occurrences: dict[int, int]  # how many IDs are held by so many sites
    shared: tuple[tuple[int, ...], ...]  # IDs in common, site by site in the order of the names


class Pair(Frozen):
    sites: tuple[str, str]
    relation: str  # homogeneous or heterogeneous


class Tracked(Frozen):
    run_id: str
    model_uri: str | None = None  # None where the sites keep their models
    alias: str | None = None  # set if it points to this model
    alias_note: str | None = None  # why it stayed where it was
    # Under `mlflow.promote: false`, what the component `promote` is to apply.
    awaits: str | None = None
    require: dict[str, float] = Field(default_factory=dict)
    tracking_uri: str = ""
    experiment_id: str = ""


class PrivacySummary(Frozen):
    secure_aggregation: bool = False
    epsilon: float | None = None  # of all that left the sites in this training
    delta: float | None = None
    unit: str = ""  # that it protects: a row or, in hybrid mode, a person
    against: str = ""  # the most that may work together
    matching: str | None = None  # of IDs
    without_labels: tuple[str, ...] = ()  # the sites from which they were hidden
    label_epsilon: float | None = None  # towards each of those


class Summary(Frozen):
    status: Literal["finished"] = "finished"
    name: str
    mode: str
    task: str
    model_type: str = ""  # as the key `model` names it; empty in vertical mode
    training_id: str
    rounds: int
    best_round: int
    stopped_early: bool
    # "validation" and, with a test set, "test": the published model. "start": round 0, held out.
    metrics: dict[str, Metrics]
    intervals: dict[str, Intervals] = Field(default_factory=dict)  # of 95%, by the same keys
    appraisals: dict[str, Appraisal] = Field(default_factory=dict)  # likewise
    folds: int | None = None  # if set, "validation" is cross-validated
    label: str | None = None
    classes: tuple[str, ...] = ()
    positive: str | None = None  # of two classes, the one that is flagged
    threshold: float | None = None  # from this probability of it; None: if it is the likelier
    columns: tuple[ColumnEffect, ...] = ()  # those that matter most come first
    beats_start: bool | None  # None: nothing was held out to tell by
    missed_best_round: tuple[str, ...] = ()  # the sites absent from the published model's round
    start_from: str | None = None  # the model that was round 0
    start_hash: str | None = None
    constant: str = ""  # the best answer that looks at no column
    against_constant: Contest = Field(default_factory=Contest)
    against: dict[str, Contest] = Field(default_factory=dict)  # start and alias's holder, by hash
    rare_class: RareClass | None = None
    sites: dict[str, SiteSummary]
    pairs: tuple[Pair, ...] = ()
    overlap: Overlap | None = None
    giveaways: tuple[str, ...] = ()  # columns that alone all but tell the label
    notes: tuple[str, ...] = ()
    privacy: PrivacySummary = Field(default_factory=PrivacySummary)
    model_hash: str | None  # None where the sites keep their models
    record_hash: str  # of the last record, which vouches for all before it
    mlflow: Tracked | None = None

    @property
    def cut(self) -> Cut | None:
        if self.threshold is None or self.positive is None:
            return None
        return Cut(positive=self.classes.index(self.positive), probability=self.threshold)


def headline(metrics: Metrics) -> str:
    """The two or three figures that say most, as in "accuracy 0.82, auc 0.89"."""
    names = ("dice", "concordance", "f1", "accuracy", "auc", "r2", "mae")
    shown = [name for name in names if metrics.get(name) is not None]
    figures = ((name, metrics.get(name)) for name in (*shown, "loss"))
    return ", ".join(
        f"{n} {x:{',.0f' if abs(x) >= 1e3 else '.4g'}}" for n, x in figures if x is not None
    )
