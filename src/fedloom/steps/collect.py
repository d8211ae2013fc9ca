"""A site that is to receive a batch's joint scores unmasks them, and writes them to a file."""

import logging

from fedloom.data import predictions
from fedloom.exchange.messages import Offer
from fedloom.methods import routing
from fedloom.models import predictor
from fedloom.modes.vertical.batches import Batch
from fedloom.names import listed
from fedloom.parties.party import Party
from fedloom.protocol import Step
from fedloom.results import delivery

log = logging.getLogger("fedloom")


def run(party: Party, batch: Batch) -> None:
    own = party.box.read(batch.address(party.name, Step.OFFER), Offer)
    for payload in filter(own.has, ("ids", "gradients", "sent")):
        own.discard(payload)
    letter = batch.scored()
    if party.name not in batch.receivers:
        return
    routed = batch.channel.receive(letter, party.index.target.outputs)
    scorers = {site: routing.flagged(routed.senders, n) for n, site in enumerate(party.sites)}
    others = [site for site in batch.scorers if site != party.name]
    if silent := [site for site in others if not scorers[site].any()]:
        if silent == others:
            raise batch.unmatched([party.name])
        log.warning("None of these IDs is at %s: every score lacks that part.", listed(silent))
    cut = delivery.summary_of(party, party.turn().round).cut
    table = predictor.joint_table(routed.mean, scorers, party.index.target, cut)
    if batch.rows.written_ids is not None:
        table.insert(0, party.federation.id or "id", batch.rows.written_ids.tolist())
    predictions.write_csv(table, batch.file)
