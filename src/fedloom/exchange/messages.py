"""What each step commits. Arrays travel beside these, as the payloads that the comments name."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, Field

from fedloom import limits
from fedloom.config.learning import Family
from fedloom.data.groups import Grouping, OwnGroups
from fedloom.data.schema import FeatureProfile, Features, Target, TargetProfile
from fedloom.errors import ChangedError, public_reason
from fedloom.exchange.address import Address
from fedloom.frozen import Frozen
from fedloom.methods.asking import MOST_DIRECTIONS
from fedloom.methods.decisions import Cut
from fedloom.methods.metrics import Metrics, Sum, Tally
from fedloom.methods.paired import Paired
from fedloom.methods.selection import Candidate
from fedloom.protocol import Step
from fedloom.summary import Overlap

_MAX_SENTENCE = 4000


def _printable(text: str) -> str:
    """Another party's words reach terminals and logs, where control characters would act."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


Count = Annotated[int, Field(ge=0, le=limits.MAX_ROWS)]
Sentence = Annotated[str, Field(max_length=_MAX_SENTENCE), AfterValidator(_printable)]
Nonce = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Hashes = dict[str, str]  # of commits, by path


class Opening(Frozen):
    job: dict[str, str]
    parameters: dict[str, str]  # the job with its defaults, for MLflow
    nonce: Nonce  # tells apart two trainings of the same id
    origin: dict[str, str]  # where it runs, such as the KFP run


class GroupKey(Frozen):
    key: str = Field(pattern=r"^[0-9a-f]{64}$", repr=False)


class SiteCounts(Frozen):
    """What all parties know of a site."""

    rows: Count
    training_rows: Count
    held_out_rows: Count
    has_features: bool
    has_labels: bool
    has_gaps: bool = False  # vertical: some of its rows lack the label


class SharedModel(Frozen):
    """What the coordinator needs to rebuild a vertical site's model, under `share_models`."""

    features: Features
    type: str = Field(pattern=r"^(trees|additive|linear|mlp|custom)$")
    hidden: tuple[Annotated[int, Field(gt=0, le=100_000)], ...] = Field(max_length=100)


class Registration(Frozen):
    """Payloads: sorted `ids` or, in private matching, `points` and their `order`; the `receipt`.

    Under secure sums its profiles hold only names. The site keeps the whole as `statistics`, and
    its neighbours get its `rows` and their `pair` keys.
    """

    holding: SiteCounts
    features: FeatureProfile | None  # a vertical site keeps it to itself
    target: TargetProfile | None
    model: SharedModel | None = None
    # Under `privacy.epsilon`: of its columns, in place of their profiles.
    names: tuple[Sentence, ...] = Field((), max_length=limits.MAX_COLUMNS)
    notes: tuple[Sentence, ...] = Field(max_length=limits.MAX_COLUMNS)
    # Of a vertical site, on the columns that it chose by itself.
    column_notes: tuple[Sentence, ...] = Field((), max_length=limits.MAX_COLUMNS)
    giveaways: tuple[Sentence, ...] = Field((), max_length=limits.MAX_COLUMNS)
    groups: dict[str, OwnGroups] = Field(default_factory=dict, max_length=10)  # of `report_by`
    fingerprint: str = Field("", pattern=r"^[0-9a-f]{0,16}$")  # the same while its data is

    def all_notes(self, *, warm: bool) -> tuple[str, ...]:
        """A model to start from brings its own columns."""
        return self.notes if warm else self.notes + self.column_notes


class Matched(Frozen):
    """Payloads: for each other site, the pseudonyms of its `ids` in the pair of the two."""

    rows: dict[str, Count]  # of each


class Alignment(Frozen):
    """What the set-up's secure sum holds, in this order."""

    statistics: dict[str, tuple[str, ...]]  # by the column's key
    surveyed: tuple[str, ...] = ()  # the columns whose `surveys` follow, for trees


class Totals(Frozen):
    values: tuple[tuple[str, str, str], ...]  # column, statistic, and the sum in hexadecimal


class Receipt(Frozen):
    """Sealed to the site alone: what it registered with."""

    digest: str
    rows: int
    parts: tuple[str, ...] | None
    # Of a vertical site, whose model is no part of the job and whose columns are its own.
    model: str = ""
    features: Features | None = None


class TensorShape(Frozen):
    name: str
    shape: tuple[int, ...]


class Layout(Frozen):
    """How a model lies in one vector: what is trained, then the buffers."""

    parameters: tuple[TensorShape, ...]
    buffers: tuple[TensorShape, ...]
    dtype: str = Field(pattern=r"^float(32|64)$")
    frozen: str  # the hash of all that does not travel

    @property
    def trained(self) -> int:
        return sum(math.prod(tensor.shape) for tensor in self.parameters)

    @property
    def length(self) -> int:
        return self.trained + sum(math.prod(tensor.shape) for tensor in self.buffers)

    def difference(self, other: Layout) -> str | None:
        ours, theirs = (
            {tensor.name: tensor.shape for tensor in (*layout.parameters, *layout.buffers)}
            for layout in (self, other)
        )
        for name in ours | theirs:
            if ours.get(name) != theirs.get(name):
                here, there = (shapes.get(name, "missing") for shapes in (ours, theirs))
                return f"{name} is {here} here and {there} there"
        if self.dtype != other.dtype:
            return f"precision is {self.dtype} here and {other.dtype} there"
        return None if self == other else "its frozen weights are not the same"

    def split(self, vector: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Views of `vector`, by name."""
        tensors, start = {}, 0
        for tensor in (*self.parameters, *self.buffers):
            end = start + math.prod(tensor.shape)
            tensors[tensor.name], start = vector[start:end].reshape(tensor.shape), end
        return tensors


class StartingPart(Frozen):
    """A vertical site's part of the model in `start_from`."""

    features: Features
    layout: Layout


class Global(Frozen):
    """A global model. Payloads: `model`, and what its family needs for the next round."""

    hash: str
    test: Metrics = Field(default_factory=dict)
    test_set: str = ""  # the digest of the rows behind those figures


class Index(Frozen):
    """Payloads: the first `model`; the coordinator's `survey` and map; what each site needs."""

    holdings: dict[str, SiteCounts]
    target: Target
    features: Features | None = None  # these three are None in vertical mode
    layout: Layout | None = None
    model: Global | None = None
    start_from: str | None = None
    start_hash: str | None = None
    family: Family = "networks"
    class_weights: tuple[float, ...] = ()  # of trees; empty if all count alike
    lead: str | None = None  # with hidden labels: see parties/roles.py
    partners: tuple[str, ...] = ()
    commits: Hashes

    def by_class(self, values: NDArray[Any], labels: NDArray[Any]) -> NDArray[Any]:
        """Each row's value times the weight of its class."""
        return (
            values * np.take(self.class_weights, labels.astype(np.intp))
            if self.class_weights
            else values
        )


class SetupFindings(Frozen):
    overlap: Overlap | None
    notes: tuple[str, ...]
    giveaways: tuple[str, ...] = ()
    fingerprints: dict[str, str] = Field(default_factory=dict)  # of the sites' data


class Asked(Frozen):
    """The slices of the held-out rows that sites are to sum in `evaluate`."""

    sites: tuple[str, ...]
    groupings: dict[str, Grouping]
    cuts: dict[int, Cut] = Field(max_length=2)  # by round


class Turn(Frozen):
    """The coordinator's word on what happens next. Each attempt at a round is a new turn."""

    number: int = Field(ge=0)  # 0 stands for set-up and is never posted
    round: int = Field(ge=0)  # to train, or the last one trained if `stop`
    attempt: int = Field(0, ge=0)  # how many of this round's secure sums were void
    stop: bool = False
    early: bool = False
    best: int | None = None  # so far
    holder: str | None = None  # the hash of the payloads `holder` and `holder-card`, with a stop
    asked: Asked | None = None  # with a stop
    # Each site's latest round that counted: now, and as of the best round.
    standing: dict[str, int] = Field(default_factory=dict)
    standing_at_best: dict[str, int] = Field(default_factory=dict)

    @property
    def rounds_done(self) -> int:
        return self.round if self.stop else self.round - 1

    def place(self, sender: str, step: Step) -> Address:
        """Of a commit in this turn. An upload serves all attempts, but each has its own weights."""
        return Address(sender, step, self.round, self.attempt * (step in (Step.WEIGH, Step.MASK)))

    @property
    def answering_step(self) -> Step:
        """With which the sites answer it."""
        return Step.EVALUATE if self.stop else Step.TRAIN

    @property
    def closing_step(self) -> Step:
        """After which no further answer counts."""
        return Step.PUBLISH if self.stop else Step.WEIGH


class Failure(Frozen):
    """A note on one attempt at a step."""

    reason: Sentence
    fatal: bool = False  # the training cannot go on without mixing different data or jobs

    @classmethod
    def of(cls, error: BaseException) -> Self:
        reason = public_reason(error)[:_MAX_SENTENCE]
        return cls(reason=reason, fatal=isinstance(error, ChangedError))


class ShownTally(Tally):
    """What a site shows of a tally under secure sums: its figures, and the sums that are such."""

    figures: dict[Annotated[str, Field(pattern=r"^[\w.-]{1,100}$")], Sum | None] = Field(
        max_length=100
    )


class NoisedTally(Frozen):
    """Held-out sums under `privacy.epsilon`, and what follows from them alone."""

    values: tuple[Sum, ...] = Field(max_length=10)
    noise: float = Field(gt=0, le=limits.MAX_STATISTIC)  # its deviation in each
    figures: dict[Literal["loss", "accuracy", "auc", "rmse", "mae", "r2"], float | None]
    over_constant: Paired | None


class Scored(Frozen):
    """A site's view of the model that it was given, on its held-out rows."""

    held_out: ShownTally | Tally | None
    noised: NoisedTally | None = None  # in its place, under `privacy.epsilon`
    without: Paired | None = None  # vertical: the joint model against one without this site
    partners: dict[str, Paired] = Field({}, max_length=limits.MAX_SITES)  # the lead, of each
    loss_without: Sum | None = None  # not read; stored trainings have it


class Upload(Scored):
    """Payloads: `update` and `evidence`, or under secure sums the evidence as `turned`; masked
    `gradients`; the site's own `state` and `model`.
    """

    size: float = Field(ge=0, le=limits.MAX_ROWS)  # its training rows, by their weights
    nonce: Nonce | None = None  # of the pads
    pairs: tuple[Sum, Sum] | None = None  # its evidence, under `privacy.epsilon`
    gain: Sum | None = None  # vertical: how far its own model beats the label prior
    length: int = Field(0, ge=0, le=limits.MAX_PAYLOAD_BYTES)  # vertical: of its model
    disagreement: Paired | None = None  # once: how far its labels are from the other holders'
    # Under secure sums: the update's length, a bound on its other values, and once, what the site
    # finds of its columns beside the total.
    norm: float = Field(0.0, ge=0, le=limits.MAX_STATISTIC)
    peak: float = Field(0.0, ge=0, le=2 * limits.MAX_STATISTIC)
    notes: tuple[Sentence, ...] = Field((), max_length=2 * limits.MAX_COLUMNS)


class Leads(Frozen):
    """By how much a round's model is better, on a site's held-out rows."""

    over: dict[str, Paired | None]  # by the rival's hash; only the sum over sites is used
    over_alone: Paired | None


class Personal(Frozen):
    """The best copy of a round's model that a site has tuned, on its held-out rows."""

    kept: bool
    figures: dict[Annotated[str, Field(pattern=r"^[\w.-]{1,100}$")], Sum | None] = Field(
        max_length=100
    )


class Evaluation(Scored):
    alone: ShownTally | Tally | None = None
    leads: dict[int, Leads] = Field(default_factory=dict, max_length=2)  # by round
    personal: dict[int, Personal] = Field(default_factory=dict, max_length=2)  # likewise
    masked: str = ""  # under secure sums: the rest of `held_out`
    slices: str = ""  # the sums that the stop asked for, in base64
    rounds: int  # that the site's copy of the file allowed at the time


class Share(Frozen):
    weight: float
    trust: float
    scale: float = 1.0  # by which its update is clipped
    contribution: float | None = None


class Call(Frozen):
    """The list of one attempt's secure sum, which `weigh` sends to the sites as `call`."""

    factors: dict[str, Annotated[float, Field(gt=0)]]  # on each site's update
    says: dict[str, Annotated[float, Field(gt=0, le=1.01)]]  # on each site's tally
    unit: float = Field(gt=0)  # of a word of the trained weights
    rest_unit: float = Field(gt=0)  # of the buffers, or whatever else follows them

    @property
    def sites(self) -> list[str]:
        return sorted({*self.factors, *self.says})


class Masked(Frozen):
    """A site's part of a secure sum. Payloads: `update` and `rest`; in set-up, `statistics`."""

    call: str  # the hash of the commit that asked for it
    scores: str = ""  # its tally, in base64
    holding: SiteCounts | None = None  # in set-up under `privacy.epsilon`: the rows that it uses


class Void(Frozen):
    lost: dict[str, str]  # the sites that the round's next attempt goes without, and why


class RoundWeights(Frozen):
    """The result of `weigh`: who counts in a round, and how much. Payload: the rule's `memory`."""

    shares: dict[str, Share]
    absent: dict[str, str]  # with the reason
    uploads: dict[str, str]  # the hash of each commit that counts
    influence: tuple[tuple[float, ...], ...] = ()
    gains: dict[str, float] = Field(default_factory=dict)  # vertical: each site's first
    # For `route`: each site's weight in [0, 1], and the round of each upload to add up.
    routing: dict[str, float] = Field(default_factory=dict)
    senders: dict[str, int] = Field(default_factory=dict)
    call: Call | None = None
    notes: tuple[str, ...] = ()


class Pairing(Frozen):
    """From a partner to the lead: the key of their pads, and the shape of its rows."""

    key: str = Field(pattern=r"^[0-9a-f]{64}$", repr=False)
    rows: Count
    width: int = Field(gt=0, le=MOST_DIRECTIONS)


class Answer(Frozen):
    """Payloads: a partner's `scores` for the lead, and its `model` so far."""


class Contributor(Frozen):
    weight: int = Field(ge=0)  # in the blind sum
    nonce: Nonce


class Routing(Frozen):
    """Payloads: for each site, the masked sums for its own IDs and who is in each."""

    contributors: dict[str, Contributor]
    weights: dict[str, float]  # of all sites, in [0, 1]
    answers: dict[str, tuple[int, ...]] = Field(default_factory=dict)  # each partner's, by round
    unanswered: dict[str, str] = Field(default_factory=dict)  # in this round, with the reason
    commits: Hashes = Field(default_factory=dict)  # this round's answers


class Query(Frozen):
    """Payloads: the blinded `points` of a batch's IDs, and the site's own `receipt`."""

    batch: Sentence
    rows: Count


class Offer(Frozen):
    """Payloads: a `table` of scores, and the site's own `receipt`."""

    rows: Count
    width: int = Field(ge=0, le=limits.MAX_CLASSES)


class Reply(Query):
    """Payload: a query's `points`, under the key of a table."""

    table: str = Field(pattern=r"^[a-z0-9_-]{1,100}$")


class Collected(Query):
    answered: tuple[Sentence, ...]  # the sites whose scores count
    unmatched: bool  # so the batch has failed


class Cost(Frozen):
    seconds: float  # of the slowest party
    bytes: int


class Record(Frozen):
    """A finished round. Sites score the model that they are given, so scores lag by one round."""

    round: int
    previous: str  # the hash of the record before, or of the index
    commits: Hashes
    model: Global | None
    shares: dict[str, Share]
    absent: dict[str, str]
    influence: tuple[tuple[float, ...], ...]  # [k][m], in the order of the sites' names
    validation: Metrics  # of round - 1, over the sites by their trust
    site_validation: dict[str, Metrics]  # of round - 1
    costs: dict[str, Cost]
    notes: tuple[str, ...]
    # Carried along, so that the next step needs no earlier record.
    trust: dict[str, float]
    standing: dict[str, int]
    best: Candidate | None
    standing_at_best: dict[str, int]


class Publication(Frozen):
    """Payloads: the coordinator's `summary`; the sites' `common` one, and each site's own part."""

    best_round: int
    standing: dict[str, int]  # vertical: the round of each site's part of the published model
    weights: dict[str, float]  # vertical: of those parts
    validation: Metrics  # of the last round, which no record holds yet
    commits: Hashes
    # These shape the summary but not the model. A change of either is published as a new attempt.
    test_set: str = ""
    pair_threshold: float | None = None
    settings: dict[str, str] = Field(default_factory=dict)  # that a resume may have changed
