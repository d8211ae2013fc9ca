"""As in horizontal mode, on labels and row weights that count a shared person once."""

import numpy as np
from numpy.typing import NDArray

from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import Routing, Scored, Turn, Upload
from fedloom.methods import blinding, metrics, targets
from fedloom.methods.paired import Paired
from fedloom.modes import horizontal
from fedloom.modes.horizontal import held_out_losses as held_out_losses
from fedloom.modes.horizontal import held_out_scores as held_out_scores
from fedloom.parties import blind
from fedloom.parties.labelled import Corrected, labelled, occurrences
from fedloom.parties.party import Party
from fedloom.parties.registration import channel
from fedloom.protocol import Step


def train(party: Party, turn: Turn, draft: Draft) -> Upload:
    data = labelled(party)
    model = horizontal.model_at(party, turn.round - 1)
    held_out = horizontal.score(party, model, _held_out_weights(party))

    # Always on the site's own labels: corrected ones would feed back into the correction.
    own = metrics.as_targets(data.labels[data.trains], party.classes)
    predicted = metrics.predictions(model.training_scores(), party.classes)
    gradients = np.zeros((len(data.held), own.shape[1]))
    gradients[data.trains] = predicted - own
    nonce = channel(party).send(draft, gradients, data.trains)
    draft.attach_vector("state", [party.name], blinding.to_words(gradients[data.trains]))

    labels, weights, apart = _corrected(party, own, turn.standing.get(party.name))
    upload = Upload(held_out=held_out, size=float(weights.sum()), nonce=nonce, disagreement=apart)
    return horizontal.with_update(party, model, turn, draft, upload, Corrected(labels, weights))


def evaluate(party: Party, turn: Turn) -> Scored:
    model = horizontal.model_at(party, turn.round)
    return Scored(held_out=horizontal.score(party, model, _held_out_weights(party)))


def alone(party: Party, rounds: int) -> tuple[metrics.Tally, NDArray[np.float64]] | None:
    return horizontal.alone(party, rounds, _held_out_weights(party))


def needed_payloads(site: str, turn: Turn) -> set[tuple[int, str]]:
    return {(turn.standing.get(site, 0), "state"), *horizontal.needed_payloads(site, turn)}


def _held_out_weights(party: Party) -> NDArray[np.float64]:
    """Each of a person's holders scores them, so each counts them by its share."""
    return 1 / occurrences(party)[labelled(party).held]


def _corrected(
    party: Party, own: NDArray[np.float64], last_round: int | None
) -> tuple[NDArray[np.float64], NDArray[np.float64], Paired | None]:
    """Labels and row weights from the site's last round and, after round 1, its disagreement."""
    training = labelled(party).trains
    if last_round is None:
        return own, targets.row_weights(occurrences(party)[training]), None
    upload = party.box.read(Address(party.name, Step.TRAIN, last_round), Upload)
    sent = blinding.from_words(upload.vector("state", np.uint64, own.size)).reshape(own.shape)
    letter = party.from_coordinator(Step.ROUTE, last_round, Routing)
    routed = channel(party).receive(letter, own.shape[1])
    trust = routed.weight[training]
    labels = targets.corrected(own, sent, routed.mean[training], trust, party.classes)
    apart = None
    if last_round == 1:
        apart = blind.disagreement(party, letter.message, routed.mean[training] - sent, trust)
    return labels, targets.row_weights(trust), apart
