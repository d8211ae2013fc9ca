"""What a vertical site reads from the routed gradients: the labels, and the joint score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Routing, Scored, Upload
from fedloom.methods import metrics, routing, targets
from fedloom.methods.paired import Paired
from fedloom.parties import blind, roles
from fedloom.parties.labelled import holders, labelled, occurrences
from fedloom.parties.party import Party, remembered
from fedloom.parties.registration import channel
from fedloom.protocol import Step

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class ConsensusLabels:
    """The holders' consensus, which round 0 routed."""

    targets: Array
    known: Mask
    training: Mask
    held_out: Mask
    disagreement: Paired | None  # of this site's own labels


@dataclass(frozen=True, eq=False)
class Joint:
    """How things stand after a round, for each of the site's rows."""

    scores: Array
    scored: Mask  # some site with features holds it
    own: Array  # this site's scores
    own_share: Array  # that they have in the joint score
    weights: dict[str, float]


def send_labels(party: Party, draft: Draft) -> Upload:
    own = labelled(party)
    known = ~np.isnan(own.labels)
    gradients = -metrics.as_targets(own.labels, party.classes)  # all scores are 0
    nonce = channel(party).send(draft, gradients, known) if known.any() else None
    return Upload(held_out=None, size=float((known & ~own.held).sum()), nonce=nonce)


@remembered
def consensus(party: Party) -> ConsensusLabels:
    letter = party.from_coordinator(Step.ROUTE, 0, Routing)
    routed = channel(party).receive(letter, party.index.target.outputs)
    known, held = routed.weight > 0, labelled(party).held
    own = labelled(party).labels
    given = ~np.isnan(own)
    excess = metrics.as_targets(own[given], party.classes) + routed.mean[given]
    apart = blind.disagreement(party, letter.message, excess, routed.weight[given])
    return ConsensusLabels(-routed.mean, known, known & ~held, known & held, apart)


def after(party: Party, round: int, own: Array | None) -> Joint:
    """`own` are the scores that the site last sent, if they are needed."""
    labels, letter = consensus(party), party.from_coordinator(Step.ROUTE, round, Routing)
    weights, nothing = letter.message.weights, np.zeros_like(labels.targets)
    if round == 0:
        return Joint(nothing, _feature_weight(party, weights) > 0, nothing, nothing[:, 0], weights)
    routed = channel(party).receive(letter, party.index.target.outputs)
    scored = routed.weight > 0
    own = nothing if own is None else own
    sent = routing.flagged(routed.senders, party.sites.index(party.name))
    share = sent * weights[party.name] / np.where(scored, routed.weight, 1)
    return Joint(routed.mean + labels.targets, scored, own, share, weights)


def score(party: Party, joint: Joint) -> Scored:
    labels = consensus(party)
    rows = labels.held_out & joint.scored
    if rows.sum() < limits.MIN_ROWS:
        return Scored(held_out=None)
    held_out = tally(party, joint.scores, rows)
    if not joint.own_share.any() or party.name == party.index.lead:  # which rates its own parts
        return Scored(held_out=held_out)
    absent = targets.left_out(joint.scores, joint.own, joint.own_share, _prior(party))
    silent = joint.scores - joint.own_share[:, None] * (joint.own - joint.own[rows].mean(axis=0))
    return Scored(held_out=held_out, without=loss_without(party, joint, [absent, silent]))


def loss_without(party: Party, joint: Joint, rest: list[Array]) -> Paired:
    """The scores in `rest` are rescaled, or a site would get credit for merely diluting them."""
    rows = consensus(party).held_out & joint.scored
    truth = targets.hard_labels(consensus(party).targets[rows], party.classes)
    others = targets.rescaled([scores[rows] for scores in rest], truth, party.classes)
    losses = [metrics.row_losses(x, truth, party.classes) for x in (others, joint.scores[rows])]
    return Paired.of(losses[0] - losses[1])


def held_out_losses(party: Party, scores: Array, scored: Mask) -> Array:
    labels, held = consensus(party), labelled(party).held
    truth = targets.hard_labels(labels.targets[held], party.classes)
    losses = metrics.row_losses(scores[held], truth, party.classes)
    return np.where((labels.known & scored)[held], losses, np.nan)


def gain(party: Party, scores: Array) -> float | None:
    rows = consensus(party).held_out
    if rows.sum() < limits.MIN_ROWS:
        return None
    prior = np.broadcast_to(_prior(party), scores.shape)
    return tally(party, prior, rows).loss - tally(party, scores, rows).loss


def _prior(party: Party) -> Array:
    labels = consensus(party)
    return targets.prior_scores(labels.targets[labels.training], party.classes)


def tally(party: Party, scores: Array, rows: Mask) -> metrics.Tally:
    """Each of an ID's holders scores it, so each counts it by its share."""
    truth = targets.hard_labels(consensus(party).targets[rows], party.classes)
    return metrics.tally(scores[rows], truth, party.classes, 1 / occurrences(party)[rows])


def shares(party: Party, weights: dict[str, float]) -> Array:
    return weights[party.name] / _feature_weight(party, weights)


def _feature_weight(party: Party, weights: dict[str, float]) -> Array:
    counted = [weights[site] * roles.routes(party.index, site) for site in party.sites]
    return routing.total_weight(holders(party), counted)
