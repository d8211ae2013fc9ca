"""The lead fits its part to the partners' answers so far, and asks them about what is left."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import InputError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Scored, Turn, Upload
from fedloom.methods import metrics, mixing, ridge, routing
from fedloom.methods.asking import ASKS
from fedloom.methods.mixing import Partial
from fedloom.models.joint import forests, lead, loading
from fedloom.models.joint.lead import Cases, LeadPart
from fedloom.models.trees import settings
from fedloom.models.trees.forest import Forest
from fedloom.modes.vertical import hidden, joined, products
from fedloom.parties import roles
from fedloom.parties.labelled import holders, labelled
from fedloom.parties.party import Party, remembered
from fedloom.parties.registration import channel
from fedloom.protocol import Step

Array = NDArray[Any]


def train(party: Party, turn: Turn, draft: Draft) -> Upload:
    if turn.round == 0:
        hidden.describe(party, draft)
        return joined.send_labels(party, draft)
    last, labels = turn.standing.get(party.name, 0), joined.consensus(party)
    joint, scored = _judged(party, turn.round - 1, last)
    cases, others = _cases(party, turn.round), np.zeros_like(labels.targets)
    if last:
        others += np.where(_routed(party)[:, None], joint.scores - joint.own, 0)
        part = _together(party, _part(party, last), cases, others, turn.round)
    else:
        part, cases = _alone(party), cases.alone()
    if turn.round <= ASKS:
        # A close fit leaves little of the residuals, and the noise drowns the rest. So the first
        # ask about classes is of the labels alone, and the others of the linear model, not trees.
        if party.classes and not last:
            predicted = labels.targets[labels.training].mean(axis=0)
        else:
            predicted = metrics.predictions(part.linear(cases) + others, party.classes)
        residuals = np.where(labels.training[:, None], labels.targets - predicted, 0)
        for partner in party.index.partners:
            rows = hidden.common_rows(party, partner)
            products.ask(
                party, draft, turn.round, partner, residuals[rows[~labelled(party).held[rows]]]
            )
    scores = part.scores(cases)
    draft.attach_vector("model", hidden.model_readers(party), vector := lead.vector_of(part))
    return Upload(
        **dict(scored),
        disagreement=None if last else labels.disagreement,
        size=float(labels.training.sum()),
        nonce=channel(party).send(draft, scores - labels.targets, labels.known),
        gain=None if last else joined.gain(party, scores),
        length=len(vector),
    )


def evaluate(party: Party, turn: Turn) -> Scored:
    return _judged(party, turn.round, turn.standing.get(party.name, 0))[1]


def alone(party: Party, rounds: int) -> tuple[metrics.Tally, Array] | None:
    labels, last = joined.consensus(party), party.turn().standing.get(party.name)
    if labels.held_out.sum() < limits.MIN_ROWS:
        return None
    scores = (_part(party, last) if last else _alone(party)).scores(_cases(party, 1).alone())
    tally = joined.tally(party, scores, labels.held_out)
    return tally, joined.held_out_losses(party, scores, labels.known)


def _judged(party: Party, round: int, last: int) -> tuple[joined.Joint, Scored]:
    """The joint model after `round`, in which the lead's part is that of round `last`."""
    if not last:
        joint = joined.after(party, round, None)
        return joint, joined.score(party, joint)
    part, cases = _part(party, last), _cases(party, last)
    if not part.mix.correction.any():  # it is the fallback
        cases = cases.alone()
    joint = joined.after(party, round, part.scores(cases))
    scored, share = joined.score(party, joint), joint.own_share[:, None]
    if scored.held_out is None:
        return joint, scored
    terms, fallback = part.terms(cases), part.scores(cases.alone())
    worth = {
        site: joined.loss_without(
            party, joint, [joint.scores - share * terms.get(site, 0), fallback]
        )
        for site in party.index.partners
    }
    theirs = [cases.partners[site].scores @ part.mix.of_scores[site] for site in terms]
    without = joined.loss_without(party, joint, [joint.scores - share * joint.own, *theirs])
    return joint, scored.model_copy(update={"without": without, "partners": worth})


def _alone(party: Party) -> LeadPart:
    labels, cases = joined.consensus(party), _cases(party, 1).alone()
    if (count := int(labels.training.sum())) < limits.MIN_ROWS:
        raise InputError(f"only {count} of its training IDs have a label")
    rows = labels.training
    part = LeadPart(mixing.alone(cases.inputs[rows], labels.targets[rows], party.classes))
    return replace(part, alone=_grown(party, cases.values, part.linear(cases), labels.known))


def _together(party: Party, earlier: LeadPart, cases: Cases, others: Array, round: int) -> LeadPart:
    labels = joined.consensus(party)
    rows = np.flatnonzero(labels.training & cases.joined)
    partners = {site: given.take(rows) for site, given in cases.partners.items()}
    if len(rows) < limits.MIN_ROWS:
        return earlier
    offsets, wanted = others[rows] if cases.routed.any() else None, labels.targets[rows]
    mix = mixing.together(
        earlier.mix, cases.inputs[rows], partners, wanted, offsets, party.classes, _moments(party)
    )
    part = LeadPart(mix, earlier.alone)
    if round < min(ASKS + 1, party.federation.rounds):  # more answers are to come
        return part
    values, scores = part.with_terms(cases), part.linear(cases) + others
    return replace(part, joined=_grown(party, values, scores, labels.known & cases.joined))


@remembered
def _moments(party: Party) -> dict[str, ridge.Moments]:
    return {}


def _grown(party: Party, values: Array, offsets: Array, rows: Array) -> Forest | None:
    federation, features = party.federation, hidden.encoded(party).features
    if roles.model_type(federation, party.name) != "trees" or not len(values):
        return None
    rules = settings.rules(
        federation.model_of(party.name), features, party.index.target, federation.seed
    )
    wanted, held = joined.consensus(party).targets[rows], labelled(party).held[rows]
    kinds = loading.categories(features)
    return forests.grown(values[:, rows], kinds, wanted, offsets[rows], held, rules, party.classes)


def _part(party: Party, round: int) -> LeadPart:
    letter = party.box.payloads(Address(party.name, Step.TRAIN, round))
    return lead.part_of(letter.vector("model", np.uint8))


def _cases(party: Party, round: int) -> Cases:
    """With the answers that the lead has as it trains in `round`."""
    own, partners = hidden.encoded(party), {}
    for site, rounds in sorted(hidden.answers(party, round).items()):
        rows = hidden.common_rows(party, site)
        if joined.consensus(party).training[rows].sum() < limits.MIN_ROWS:
            continue
        scores = np.hstack([_answer(party, site, number, len(rows)) for number in rounds])
        partners[site] = Partial.placed(scores, rows, len(own.inputs))
    trees = roles.model_type(party.federation, party.name) == "trees"
    values = loading.values(own.inputs, own.features) if trees else own.inputs[:, :0].T
    return Cases(own.inputs, values, partners, _routed(party))


def _answer(party: Party, site: str, round: int, rows: int) -> Array:
    letter, outputs = (
        party.box.payloads(Address(site, Step.ANSWER, round)),
        party.index.target.outputs,
    )
    scores = letter.vector("scores", np.float32, rows * outputs).reshape(rows, outputs)
    if not (np.abs(scores) < limits.MAX_STATISTIC).all():
        raise letter.malformed("its scores are not finite, or far too large")
    return scores


def _routed(party: Party) -> Array:
    others = [site != party.name and roles.routes(party.index, site) for site in party.sites]
    return routing.total_weight(holders(party), others) > 0
