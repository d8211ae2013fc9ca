"""A site pairs the rounds that may be published with their rivals, on its held-out rows."""

from fedloom import modes
from fedloom.data.schema import Features
from fedloom.exchange.messages import Leads, Turn
from fedloom.models.torch.examples import Examples
from fedloom.parties import losses
from fedloom.parties.local import local, occurrences
from fedloom.parties.party import Party
from fedloom.parties.registration import registered_rows


def leads(party: Party, turn: Turn, alone: losses.Losses | None) -> dict[int, Leads]:
    """For the last round and the best before it: only `publish` can tell which of them wins."""
    federation, data, start = party.federation, local(party), party.index.start_hash
    if data.held_out is None or not (start or turn.holder or alone is not None):
        return {}
    mode = modes.learning(federation)

    def encode(features: Features) -> Examples:
        inputs = registered_rows(party).rows.inputs(features, federation.precision)
        return Examples.of(inputs, data.examples.labels, party.classes).subset(data.held)

    rivals = losses.of_holder(party, encode)
    if start:
        rivals[start] = mode.held_out_losses(party, modes.assembly(federation).start_round(party))
    # Each of an ID's holders scores it, so each counts it by its share.
    weights = 1 / occurrences(party)[data.held] if federation.uses_ids else 1.0
    found = {}
    for round in {turn.round, turn.round if turn.best is None else turn.best}:
        own = mode.held_out_losses(party, round)
        found[round] = Leads(
            over={hash: losses.lead(party, own, x, weights) for hash, x in rivals.items()},
            over_alone=None if alone is None else losses.lead(party, own, alone),
        )
    return found
