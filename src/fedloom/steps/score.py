"""The coordinator adds up a batch's masked scores, and routes them to their receivers."""

from fedloom.exchange.messages import Offer
from fedloom.methods import routing
from fedloom.modes.vertical.batches import Batch
from fedloom.names import COORDINATOR
from fedloom.parties.delivering import deliver
from fedloom.parties.party import Party
from fedloom.parties.samples import registered_ids
from fedloom.protocol import Step


def run(party: Party, batch: Batch) -> None:
    """Every site must answer: a score that lacks one by accident would look like any other."""
    if party.box.verified(batch.address(COORDINATOR, Step.SCORE)):
        return
    draft = party.box.draft(Step.SCORE, batch.round, batch=batch.name)
    offers = {site: party.box.read(batch.address(site, Step.OFFER), Offer) for site in party.sites}
    for site in batch.scorers:
        if offers[site].message.nonce is None:
            raise offers[site].malformed("it lacks the site's scores")
    ids = [registered_ids(letter, letter.message.rows) for letter in offers.values()]
    scores = {site: offers[site] for site in batch.scorers}
    weights = batch.publication.weights
    deliver(party, draft, routing.map_samples(ids), scores, weights, batch.receivers)
