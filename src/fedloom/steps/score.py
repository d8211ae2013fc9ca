"""The coordinator adds up a batch's masked scores, and routes them to their receivers."""

import numpy as np

from fedloom.exchange.messages import Offer, Routing
from fedloom.methods import routing
from fedloom.modes.vertical.batches import Batch
from fedloom.names import COORDINATOR
from fedloom.parties.delivering import deliver
from fedloom.parties.party import Party
from fedloom.parties.samples import registered_ids
from fedloom.protocol import Step


def run(party: Party, batch: Batch) -> None:
    if not party.box.verified(batch.address(COORDINATOR, Step.SCORE)):
        _score(party, batch)
    batch.scored()


def _score(party: Party, batch: Batch) -> None:
    """Every site must answer: a score that lacks one by accident would look like any other."""
    draft = party.box.draft(Step.SCORE, batch.round, batch=batch.name)
    offers = {site: party.box.read(batch.address(site, Step.OFFER), Offer) for site in party.sites}
    for site in batch.scorers:
        if offers[site].message.nonce is None:
            raise offers[site].malformed("it lacks the site's scores")
    ids = [registered_ids(letter, letter.message.rows) for letter in offers.values()]
    sample_map, weights = routing.map_samples(ids), batch.publication.weights
    if _has_match(batch, sample_map):
        scores = {site: offers[site] for site in batch.scorers}
        deliver(party, draft, sample_map, scores, weights, batch.receivers)
    else:  # tells every site at once, so that none waits
        draft.commit(Routing(contributors={}, weights=weights), party.sites)


def _has_match(batch: Batch, sample_map: routing.SampleMap) -> bool:
    """Whether any receiver gets a score from another site, if there is one that it could."""
    held, scorers = dict(zip(batch.party.sites, sample_map.positions, strict=True)), batch.scorers
    counts = np.bincount(np.concatenate([held[s] for s in scorers]), minlength=sample_map.samples)
    return any(
        scorers == [site] or counts[held[site]].max() > (site in scorers)
        for site in batch.receivers
    )
