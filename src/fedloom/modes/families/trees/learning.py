"""Trees on rows: a site's, or the coordinator's test set."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedloom.data import spelling
from fedloom.data.rows import Request, Rows
from fedloom.data.schema import Features, Target
from fedloom.errors import InputError
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Global, Index, Layout, TensorShape, Turn
from fedloom.methods import metrics, targets
from fedloom.methods.metrics import Array, Tally
from fedloom.methods.weighting import profiling
from fedloom.methods.weighting.evidence import Arrays
from fedloom.methods.weighting.sketch import SKETCH_SIZE
from fedloom.models import card
from fedloom.models.trees import (
    bins,
    evidence,
    forest,
    growing,
    line,
    monotone,
    settings,
    storing,
    summing,
    tables,
)
from fedloom.models.trees.summing import Followed
from fedloom.modes import summing as sums
from fedloom.modes.families.trees import aggregating
from fedloom.parties import central_test
from fedloom.parties.labelled import Corrected, LabelledRows, labelled, rows_to_encode
from fedloom.parties.party import Party, remembered
from fedloom.parties.pieces import Piece
from fedloom.parties.start import Agreed
from fedloom.privacy import cells
from fedloom.seeds import derive

# What the weighting rates. The model itself has no fixed length.
_LAYOUT = Layout(
    parameters=(TensorShape(name="hashed leaves", shape=(SKETCH_SIZE,)),),
    buffers=(),
    dtype="float64",
    frozen="",
)
_TUNING_ROUNDS = 15
_PROFILE_BATCH = 256  # rows; expanded, a row may have thousands of inputs


@dataclass(frozen=True, eq=False)
class TreeScoring:
    index: Index
    scores: Array
    labels: Array

    def tally(self, weights: Array | None = None) -> Tally:
        """Under class weights, `loss` is the weighted one, and so picks the best round."""
        own = {}
        if self.index.class_weights:
            own["loss"] = float((self.losses() * (1 if weights is None else weights)).sum())
        return metrics.tally(self.scores, self.labels, len(self.index.target.classes), weights, own)

    def losses(self) -> Array:
        losses = metrics.row_losses(self.scores, self.labels, len(self.index.target.classes))
        return self.index.by_class(losses, self.labels)

    def outputs(self) -> Array:
        return self.scores


@dataclass(frozen=True, eq=False)
class _Binned:
    training: Followed
    held_out: Followed
    profile: Arrays


@dataclass(frozen=True)
class SiteTrees:
    party: Party
    round: int

    def on_held_out(self) -> TreeScoring:
        party, own = self.party, labelled(self.party)
        rows = _binned(party).held_out
        if self.round == party.turn().rounds_done:
            scores = self._moved(rows).blended
        else:
            scores = _forest(party, self.round).scores(rows.binned)
        return TreeScoring(party.index, scores, own.labels[own.held])

    def training_scores(self) -> Array:
        return self._moved(_binned(self.party).training).blended

    def update(self, turn: Turn, draft: Draft, corrected: Corrected | None) -> tuple[Array, Arrays]:
        party, booster = self.party, aggregating.booster(self.party, self.round)
        rows, corrected = self._moved(_binned(party).training), corrected or _as_labelled(party)
        held_out = self._moved(_binned(party).held_out)
        gradients, answer = _answer(party, rows, held_out, booster, corrected, turn.round)
        # By size, the model must not depend on which site has which rows.
        if party.federation.sums_securely and party.federation.weighting != "size":
            cells.blur(booster.probe.parts(answer)[1], gradients, party.classes, len(party.sites))
        rng = np.random.default_rng(derive(party.federation.seed, party.name, turn.round, "rows"))
        of_leaves, halves = evidence.measured(
            rows, booster, gradients / corrected.weights.mean(), rng
        )
        # As for a network, the coordinator gets a mean that is weighted by the sites' rows.
        update = np.concatenate([-aggregating.step_rate(party) * of_leaves, answer])
        update[SKETCH_SIZE:] /= corrected.weights.sum()
        return update, profiling.evidence(
            halves, _binned(party).profile, party.index.target.outputs
        )

    def _moved(self, rows: Followed) -> Followed:
        booster = aggregating.booster(self.party, self.round)
        rows.move_to(self.round, booster.forest, booster.probe.trees)
        return rows


def first_model(party: Party, draft: Draft, index: Index, agreed: Agreed) -> Index:
    """The best constant or, with its bins, the forest that `start_from` names."""
    federation, features, target = party.federation, agreed.features or Features(), index.target
    rules = settings.rules(federation.model, features, target, federation.seed)
    weights = settings.class_weights(federation.model, target, agreed.class_rows)
    if agreed.earlier is None:
        base = _prior(np.multiply(agreed.class_rows, weights or 1), target)
        start = forest.constant(_agreed_bins(party, features), base)
    else:
        start = storing.forest_of(agreed.earlier.vectors[card.GLOBAL])
        if not monotone.holds(start, rules.monotone):
            raise InputError(
                "The model in start_from was not trained under these monotone_constraints, and "
                "more trees cannot mend that. Train without start_from."
            )
    index = index.model_copy(
        update={"features": features, "layout": _LAYOUT, "class_weights": weights}
    )
    booster = growing.begin(start, aggregating.rules_of(federation, index, start.bins))
    hash = aggregating.attach(party, draft, booster)
    return index.model_copy(update={"model": tested(party, index, hash, 0, booster)})


def tested(party: Party, index: Index, hash: str, round: int, booster: growing.Booster) -> Global:
    if party.federation.test is None:
        return Global(hash=hash)
    rows, labels = _test_set(party, index, booster.forest.bins)
    rows.move_to(round, booster.forest, booster.probe.trees)
    tally, features = TreeScoring(index, rows.blended, labels).tally(), index.features or Features()
    return Global(hash=hash, **central_test.noted(party, hash, tally, features, index.target))


def at_site(party: Party, round: int) -> SiteTrees:
    return SiteTrees(party, round)


def alone(party: Party, rounds: int) -> Iterator[TreeScoring]:
    own = labelled(party)
    labels = own.labels[own.trains]
    base = np.array([labels.mean()])
    if party.classes:
        weights = party.index.by_class(np.ones(len(labels)), labels)
        base = _prior(
            np.bincount(labels.astype(np.intp), weights, party.classes), party.index.target
        )
    return (found for found, _ in _grown(party, forest.constant(_bins(party), base), rounds))


def tuned(party: Party, round: int) -> Iterator[tuple[TreeScoring, Array]]:
    grown = _grown(party, _forest(party, round), _TUNING_ROUNDS)
    return ((found, storing.vector_of(trees)) for found, trees in grown)


def own_vector(party: Party, round: int) -> Array:
    return aggregating.vector(party, round)


def _grown(
    party: Party, start: forest.Forest, rounds: int
) -> Iterator[tuple[TreeScoring, forest.Forest]]:
    """On this site's rows alone."""
    own, rules, corrected = labelled(party), aggregating.rules(party), _as_labelled(party)
    data, booster = _binned(party), growing.begin(start, rules)
    training, held_out = Followed(data.training.binned), Followed(data.held_out.binned)
    for round in range(1, rounds + 1):
        for rows in (training, held_out):
            rows.move_to(round - 1, booster.forest, booster.probe.trees)
        answer = _answer(party, training, held_out, booster, corrected, round)[1]
        booster = growing.grow(booster, answer, rules, round)
        held_out.move_to(round, booster.forest, booster.probe.trees)
        yield TreeScoring(party.index, held_out.blended, own.labels[own.held]), booster.forest


def on_test(party: Party, round: int) -> TreeScoring:
    trees = _forest(party, round)
    rows, labels = _test_set(party, party.index, trees.bins)
    return TreeScoring(party.index, trees.scores(rows.binned), labels)


def rival_losses(party: Party, model: card.ModelCard, vector: Array, rows: LabelledRows) -> Array:
    if party.federation.training.loss:
        raise InputError("It is made of trees, which training.loss cannot score.")
    trees, (scale, shift) = storing.forest_of(vector), model.target.rescaling(party.index.target)
    binned = tables.binned(rows.rows, model.parts[card.GLOBAL].features, trees.bins)
    scores = trees.scores(binned[:, rows.chosen]) * scale + shift
    return TreeScoring(party.index, scores, rows.labels[rows.chosen]).losses()


def save(party: Party, piece: Piece, folder: Path, request: Request) -> card.Part:
    card.weights_file(folder, card.GLOBAL).write_bytes(piece.vector.data)
    return card.Part(
        features=piece.features,
        type="trees",
        layout=_LAYOUT,
        hash=card.vector_hash(piece.vector),
        columns=tuple(request.columns),
        reading=request.format.of_the_data,
    )


def _agreed_bins(party: Party, features: Features) -> bins.Bins:
    surveys = sums.of(party.federation).surveys(party)
    return bins.agreed(
        [
            len(column.categories)
            if column.kind == "category"
            else bins.edges(surveys[spelling.key(column.name)], column.mean, column.deviation)
            for column in features.columns
        ]
    )


def _prior(class_rows: Array, target: Target) -> Array:
    """A target of regression is standardised. A class with no rows gets half of one."""
    if not target.classes:
        return np.zeros(1)
    shares = np.where(class_rows > 0, class_rows, 0.5)
    shares = shares[None, -target.outputs :] / shares.sum()
    return targets.prior_scores(shares, len(target.classes))


def _as_labelled(party: Party) -> Corrected:
    own = labelled(party)
    labels = own.labels[own.trains]
    return Corrected(metrics.as_targets(labels, party.classes), np.ones(len(labels)))


def _answer(
    party: Party,
    rows: Followed,
    held_out: Followed,
    booster: growing.Booster,
    corrected: Corrected,
    round: int,
) -> tuple[Array, Array]:
    """The rows' gradients, and the sums that the booster asks for."""
    wanted, weights = corrected
    if party.index.class_weights:  # a corrected label is a mix of classes
        shares = np.hstack([1 - wanted, wanted]) if party.classes == 2 else wanted
        weights = weights * (shares * party.index.class_weights).sum(axis=1)
    predicted = metrics.predictions(rows.scores, party.classes)
    gradients, hessians = summing.derivatives(
        predicted, wanted, weights, regression=not party.classes
    )
    parts = [summing.sums(rows, booster.probe, gradients, hessians, weights)]
    if linear := aggregating.rules(party).line:
        own, trees = labelled(party), booster.forest

        def loss(scores: Array) -> float:
            losses = TreeScoring(party.index, scores, own.labels[own.held]).losses()
            return float(losses.sum()) * own.can_score

        parts.append(line.blend_losses(trees, held_out.scores, held_out.binned, loss))
        parts.append(linear.terms(trees, booster.directions, rows.binned, wanted, weights, round))
    return gradients, np.concatenate(parts)


def _forest(party: Party, round: int) -> forest.Forest:
    return storing.forest_of(aggregating.vector(party, round))


def _bins(party: Party) -> bins.Bins:
    return aggregating.booster(party, party.turn().rounds_done).forest.bins


@remembered
def _binned(party: Party) -> _Binned:
    rows, own = rows_to_encode(party), labelled(party)
    binned = tables.binned(rows, party.features, _bins(party))
    training, held_out = (Followed(binned.compress(x, axis=1)) for x in (own.trains, own.held))
    return _Binned(training, held_out, _profile(party, rows))


def _profile(party: Party, rows: Rows) -> Arrays:
    """The class means of the inputs that a linear model would have."""
    own, seed = labelled(party), party.federation.seed

    def views(chosen: Array) -> Array:
        inputs = rows.take(np.flatnonzero(own.trains)[chosen]).inputs(party.features, np.float32)
        batches = np.array_split(np.arange(len(chosen)), -(-len(chosen) // _PROFILE_BATCH))
        return np.vstack([profiling.projected(tables.dense(inputs, x), seed) for x in batches])

    rng = np.random.default_rng(derive(seed, party.name, "profile rows"))
    return profiling.profile(own.labels[own.trains], views, rng, regression=not party.classes)


def _test_set(party: Party, index: Index, agreed: bins.Bins) -> tuple[Followed, Array]:
    if not (kept := _test_sets(party)):
        features = index.features or Features()
        rows, labels, chosen = central_test.rows(party, features, index.target)
        binned = tables.binned(rows, features, agreed).compress(chosen, axis=1)
        kept.append((Followed(binned), labels[chosen]))
    return kept[0]


@remembered
def _test_sets(party: Party) -> list[tuple[Followed, Array]]:
    return []
