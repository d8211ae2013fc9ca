"""A site's work in a round. Nothing here goes by another row than the one that it counts."""

import numpy as np

from fedloom.exchange.draft import Draft
from fedloom.exchange.messages import NoisedTally, Scored, Turn, Upload
from fedloom.methods.metrics import Array
from fedloom.models.torch import scoring
from fedloom.models.torch.examples import Examples
from fedloom.models.torch.network import Network
from fedloom.modes.families.private import learning
from fedloom.modes.horizontal import alone as alone
from fedloom.modes.horizontal import held_out_losses as held_out_losses
from fedloom.modes.horizontal import held_out_scores as held_out_scores
from fedloom.modes.private import spending, summing
from fedloom.parties import networks
from fedloom.parties.local import local
from fedloom.parties.party import Party
from fedloom.privacy import scores
from fedloom.privacy.budget import Purpose


def train(party: Party, turn: Turn, draft: Draft) -> Upload:
    used, data = spending.used(party), local(party)
    network = networks.global_model(party, turn.round - 1)
    examples, evidence = data.examples.subset(used & data.trains), {}
    noised = _scored(party, network, Purpose.PROGRESS, turn.round)
    if spending.budget(party).is_rated:
        evidence["pairs"] = scores.pairs(_scores(network, examples), examples.labels, party.classes)
    size = party.index.holdings[party.name].training_rows
    update = learning.update(party, network, examples, turn.round)
    upload = Upload(held_out=None, noised=noised, size=size)
    return summing.send_update(party, draft, turn, upload, update, evidence)


def evaluate(party: Party, turn: Turn) -> Scored:
    network = networks.global_model(party, turn.round)
    return Scored(held_out=None, noised=_scored(party, network, Purpose.RESULT, turn.round))


def needed_payloads(site: str, turn: Turn) -> set[tuple[int, str]]:
    return set()


def _scored(party: Party, network: Network, purpose: Purpose, round: int) -> NoisedTally | None:
    if not party.federation.validation:
        return None
    used, data = spending.used(party), local(party)
    examples = data.examples.subset(used & data.held)
    sums = scores.held_out(_scores(network, examples), examples.labels, party.classes)
    noisy = spending.noised(party, purpose, sums, round).round(4)
    return summing.tally(party, noisy, spending.budget(party).noise(purpose))


def _scores(network: Network, examples: Examples) -> Array:
    return scoring.scores(network, examples) if len(examples) else np.zeros((0, network.outputs))
