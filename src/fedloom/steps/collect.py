"""A site that is to receive a batch's joint scores unmasks them, and writes them to a file."""

from fedloom.data import predictions
from fedloom.exchange.messages import Offer, Routing
from fedloom.methods import routing
from fedloom.models import predictor
from fedloom.modes.vertical.batches import Batch
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, batch: Batch) -> None:
    letter = party.box.read(batch.address(COORDINATOR, Step.SCORE), Routing)
    own = party.box.read(batch.address(party.name, Step.OFFER), Offer)
    for payload in filter(own.has, ("ids", "gradients", "sent")):
        own.discard(payload)
    if party.name not in batch.receivers:
        return
    routed = batch.channel.receive(letter, party.index.target.outputs)
    scorers = {site: routing.flagged(routed.senders, n) for n, site in enumerate(party.sites)}
    table = predictor.joint_table(routed.mean, scorers, party.index.target)
    if batch.rows.written_ids is not None:
        table.insert(0, party.federation.id or "id", batch.rows.written_ids.tolist())
    predictions.write_csv(table, batch.file)
