"""Gradient aggregation and routing: each sample's masked sum goes to its holders, and only them."""

from fedloom.parties import rounds
from fedloom.parties.delivering import deliver
from fedloom.parties.party import Party
from fedloom.parties.samples import read_map
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.ROUTE, round):
        return
    draft = party.box.draft(Step.ROUTE, round)
    roster = rounds.weights(party, round)
    uploads = {
        site: rounds.counted_upload(party, site, sent) for site, sent in roster.senders.items()
    }
    deliver(party, draft, read_map(party), uploads, roster.routing, party.sites)
