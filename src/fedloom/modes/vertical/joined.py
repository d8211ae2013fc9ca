"""What a vertical site reads from the routed gradients: the labels, and the joint score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.exchange.messages import Routing, Scored
from fedloom.methods import metrics, routing, targets
from fedloom.methods.paired import Paired
from fedloom.models.torch import scoring
from fedloom.models.torch.network import Network
from fedloom.parties import blind
from fedloom.parties.labelled import holders, occurrences
from fedloom.parties.local import local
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


@remembered
def consensus(party: Party) -> ConsensusLabels:
    letter = party.from_coordinator(Step.ROUTE, 0, Routing)
    routed = channel(party).receive(letter, party.index.target.outputs)
    known, held = routed.weight > 0, local(party).held
    own = local(party).examples.labels
    given = ~np.isnan(own)
    excess = metrics.as_targets(own[given], party.classes) + routed.mean[given]
    apart = blind.disagreement(party, letter.message, excess, routed.weight[given])
    return ConsensusLabels(-routed.mean, known, known & ~held, known & held, apart)


def after(party: Party, round: int, network: Network | None) -> Joint:
    labels, letter = consensus(party), party.from_coordinator(Step.ROUTE, round, Routing)
    weights, nothing = letter.message.weights, np.zeros_like(labels.targets)
    if round == 0:
        return Joint(nothing, _feature_weight(party, weights) > 0, nothing, nothing[:, 0], weights)
    routed = channel(party).receive(letter, party.index.target.outputs)
    scored = routed.weight > 0
    own = nothing if network is None else scoring.scores(network, local(party).examples)
    sent = routing.flagged(routed.senders, party.sites.index(party.name))
    share = sent * weights[party.name] / np.where(scored, routed.weight, 1)
    return Joint(routed.mean + labels.targets, scored, own, share, weights)


def score(party: Party, joint: Joint) -> Scored:
    labels = consensus(party)
    rows = labels.held_out & joint.scored
    if rows.sum() < limits.MIN_ROWS:
        return Scored(held_out=None)
    held_out = tally(party, joint.scores, rows)
    if not joint.own_share.any():
        return Scored(held_out=held_out)
    return Scored(held_out=held_out, without=_without(party, joint, rows))


def _without(party: Party, joint: Joint, rows: Mask) -> Paired:
    """The others' scores are rescaled, or a site would get credit for merely diluting them."""
    truth = targets.hard_labels(consensus(party).targets[rows], party.classes)
    scores, own, share = joint.scores[rows], joint.own[rows], joint.own_share[rows]
    absent = targets.left_out(scores, own, share, _prior(party))
    silent = scores - share[:, None] * (own - own.mean(axis=0))
    others = targets.rescaled([absent, silent], truth, party.classes)
    losses = [metrics.row_losses(x, truth, party.classes) for x in (others, scores)]
    return Paired.of(losses[0] - losses[1])


def held_out_losses(party: Party, scores: Array, scored: Mask) -> Array:
    labels, held = consensus(party), local(party).held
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
    holdings = party.index.holdings
    counted = [weights[site] * holdings[site].has_features for site in party.sites]
    return routing.total_weight(holders(party), counted)
