"""A site offers the pseudonyms of a batch of new IDs, and its masked scores for them."""

import numpy as np

from fedloom.errors import ChangedError
from fedloom.exchange.messages import Offer, Receipt
from fedloom.models import predictor
from fedloom.modes.vertical import training
from fedloom.modes.vertical.batches import Batch
from fedloom.names import COORDINATOR, party_title
from fedloom.parties.party import Party
from fedloom.parties.registration import registered_features
from fedloom.protocol import Step


def run(party: Party, batch: Batch) -> None:
    rows, channel, features = batch.rows, batch.channel, registered_features(party)
    address = batch.address(party.name, Step.OFFER)
    if not party.box.verified(address):
        draft, nonce = party.box.draft(Step.OFFER, batch.round, batch=batch.name), None
        network = training.own_model(party, batch.publication.standing.get(party.name, 0))
        if network is not None and party.name in batch.scorers:
            scores = predictor.raw_scores("networks", network, rows, features)
            nonce = channel.send(draft, scores, np.ones(len(rows), bool))
        draft.attach_vector("ids", [COORDINATOR], channel.names)
        draft.attach_message(
            "receipt", [party.name], Receipt(digest=rows.digest, rows=len(rows), parts=None)
        )
        draft.commit(Offer(rows=len(rows), nonce=nonce), [COORDINATOR])
    if party.box.read(address, Offer).attached("receipt", Receipt).digest != rows.digest:
        raise ChangedError(
            f"{party_title(party.name)} gave other data to batch '{batch.name}' before. "
            "Choose a new name for a new batch."
        )
