"""Joint scoring of new IDs: the routing of a round, with scores in place of gradients."""

from dataclasses import dataclass
from typing import Self

from fedloom.errors import FedloomError, InputError
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Offer, Publication
from fedloom.methods import routing
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.parties.samples import registered_ids
from fedloom.results import delivery
from fedloom.steps.route import deliver


@dataclass(frozen=True)
class Batch:
    name: str
    round: int  # at which the training stopped
    publication: Publication
    scorers: list[str]
    receivers: list[str]

    @classmethod
    def of(cls, party: Party, name: str) -> Self:
        if not name.strip():
            raise InputError("A joint scoring needs a name for its batch.")
        round = party.turn().round
        published = party.box.find(Address(COORDINATOR, "publish", round), Publication)
        if published is None:
            raise FedloomError(f"Training '{party.box.training}' has no published model yet.")
        labelled = [site for site in party.sites if party.index.holdings[site].has_labels]
        scorers = delivery.modelled(party, published.message)
        receivers = sorted(set(party.federation.scores_to)) or labelled
        return cls(name, round, published.message, scorers, receivers)

    def address(self, sender: str, step: str) -> Address:
        return Address(sender, step, self.round, batch=self.name)


def route(party: Party, batch: Batch) -> None:
    """Every site must answer: a score that lacks one by accident would look like any other."""
    if party.box.verified(batch.address(COORDINATOR, "score")):
        return
    draft = party.box.draft("score", batch.round, batch=batch.name)
    offers = {site: party.box.read(batch.address(site, "offer"), Offer) for site in party.sites}
    for site in batch.scorers:
        if offers[site].message.nonce is None:
            raise offers[site].malformed("it lacks the site's scores")
    ids = [registered_ids(letter, letter.message.rows) for letter in offers.values()]
    scores = {site: offers[site] for site in batch.scorers}
    weights = batch.publication.weights
    deliver(party, draft, routing.map_samples(ids), scores, weights, batch.receivers)
