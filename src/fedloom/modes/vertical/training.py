"""A site trains its own model against the joint score, and uploads a masked gradient per ID."""

import numpy as np
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import InputError
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Scored, Turn, Upload
from fedloom.methods import metrics, targets
from fedloom.models.torch import offsets, probing, scoring
from fedloom.models.torch.network import Network
from fedloom.modes.vertical import assembly, hidden, joined
from fedloom.names import payload_for
from fedloom.parties import networks
from fedloom.parties.local import local
from fedloom.parties.party import Party
from fedloom.parties.registration import channel, registered_features
from fedloom.protocol import Step
from fedloom.seeds import derive

Array = NDArray[np.float64]


def train(party: Party, turn: Turn, draft: Draft) -> Upload:
    if turn.round == 0:
        if network := _first_model(party):
            probing.with_rows(network, local(party).examples)
        return joined.send_labels(party, draft)
    last = turn.standing.get(party.name, 0)
    network = own_model(party, last) if last else _first_model(party)
    joint = joined.after(party, turn.round - 1, _scores(party, network if last else None))
    scored, labels = joined.score(party, joint), joined.consensus(party)
    told = dict(scored) | {"disagreement": None if last else labels.disagreement}
    size = float(labels.training.sum())
    if network is None:
        return Upload(**told, size=size)

    others = np.where(joint.scored[:, None], joint.scores - joint.own, 0)[labels.training]
    draft.attach_vector("state", [party.name], others)
    if last == turn.round - 1 >= 2:
        previous = _own_upload(party, last).vector("state", np.float64, others.size)
        others = targets.with_momentum(others, previous.reshape(others.shape))
    if turn.round > assembly.start_round(party):
        _fit(party, network, others, joined.shares(party, joint.weights), turn.round)

    scores = scoring.scores(network, local(party).examples)
    nonce = channel(party).send(draft, scores - labels.targets, labels.known)
    draft.attach_vector("model", hidden.model_readers(party), network.vector())
    gain = None if last else joined.gain(party, scores)
    return Upload(**told, size=size, nonce=nonce, gain=gain, length=network.layout.length)


def evaluate(party: Party, turn: Turn) -> Scored:
    last = turn.standing.get(party.name, 0)
    own = _scores(party, own_model(party, last) if last else None)
    return joined.score(party, joined.after(party, turn.round, own))


def _scores(party: Party, network: Network | None) -> Array | None:
    return None if network is None else scoring.scores(network, local(party).examples)


def alone(party: Party, rounds: int) -> tuple[metrics.Tally, Array] | None:
    """The site's own columns, with no help from the others."""
    network, labels = own_model(party, 0), joined.consensus(party)
    if network is None or labels.held_out.sum() < limits.MIN_ROWS:
        return None
    nothing, best = np.zeros_like(labels.targets[labels.training]), None
    for round in range(1, rounds + 1):
        _fit(party, network, nothing, np.ones(len(labels.known)), round)
        scores = scoring.scores(network, local(party).examples)
        tally = joined.tally(party, scores, labels.held_out)
        if best is None or tally.loss < best[0].loss:
            best = tally, joined.held_out_losses(party, scores, labels.known)
    return best


def own_model(party: Party, round: int) -> Network | None:
    """As the site uploaded it in `round`; untrained for 0. None at a site with only labels."""
    if not party.index.holdings[party.name].has_features:
        return None
    spec, features = party.federation.model_of(party.name), registered_features(party)
    network = networks.vertical_part(party, party.name, spec, features, party.index.target)
    if round:
        layout = network.layout
        network.load(_own_upload(party, round).vector("model", layout.dtype, layout.length))
    return network


def _first_model(party: Party) -> Network | None:
    network, start = own_model(party, 0), party.starting_part(party.name)
    if network is not None and start is not None:
        network.require_layout(start.layout, f"the part of '{party.name}' in start_from")
        payload = payload_for(party.name, "weights")
        network.load(party.index_letter.vector(payload, start.layout.dtype, start.layout.length))
    return network


def _fit(party: Party, network: Network, others: Array, shares: Array, round: int) -> None:
    federation, labels = party.federation, joined.consensus(party)
    if (count := int(labels.training.sum())) < limits.MIN_ROWS:
        raise InputError(f"only {count} of its training IDs have a label at any site")
    shares = shares[labels.training]
    examples = local(party).examples.subset(labels.training)
    solved = offsets.is_linear(network) and federation.training.optimizer is None
    with probing.keeping_only_what_travels(network, examples):
        offsets.fit(
            network,
            examples.retargeted(labels.targets[labels.training], shares),
            others,
            float(shares.mean()),
            None if solved else federation.recipe,
            round=round,
            seed=derive(federation.seed, party.name, round),
            folder=federation.folder,
        )


def _own_upload(party: Party, round: int) -> Letter[Upload]:
    return party.box.read(Address(party.name, Step.TRAIN, round), Upload)
