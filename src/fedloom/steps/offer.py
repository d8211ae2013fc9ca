"""A site's side of a joint scoring: it offers masked scores, and may receive the joint ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedloom.data import predictions, sources
from fedloom.data.rows import Rows
from fedloom.errors import ChangedError, InputError
from fedloom.exchange.messages import Offer, Receipt, Routing
from fedloom.methods import routing
from fedloom.models import predictor
from fedloom.modes.vertical import training
from fedloom.names import COORDINATOR, party_title
from fedloom.parties import blind, reading
from fedloom.parties.party import Party
from fedloom.parties.registration import registered_features
from fedloom.steps.score import Batch


@dataclass(frozen=True)
class Offered:
    rows: Rows
    channel: blind.Channel


def offer(party: Party, batch: Batch, data: str | None) -> Offered:
    if data is None:
        raise InputError(f"{party_title(party.name)} needs --data: its file of the IDs to score.")
    features = registered_features(party)
    rows = sources.read(data, reading.request(party.federation, party.name, expected=features))
    channel = blind.Channel.of(party, rows, batch.name)
    address = batch.address(party.name, "offer")
    if not party.box.verified(address):
        draft, nonce = party.box.draft("offer", batch.round, batch=batch.name), None
        network = training.own_model(party, batch.publication.standing.get(party.name, 0))
        if network is not None and party.name in batch.scorers:
            scores = predictor.raw_scores(network, rows, features)
            nonce = channel.send(draft, scores, np.ones(len(rows), bool))
        draft.attach_vector("ids", [COORDINATOR], channel.names)
        draft.enclose(
            "receipt", [party.name], Receipt(digest=rows.digest, rows=len(rows), parts=None)
        )
        draft.commit(Offer(rows=len(rows), nonce=nonce), [COORDINATOR])
    if party.box.read(address, Offer).enclosure("receipt", Receipt).digest != rows.digest:
        raise ChangedError(
            f"{party_title(party.name)} gave other data to batch '{batch.name}' before. "
            "Choose a new name for a new batch."
        )
    return Offered(rows, channel)


def collect(party: Party, batch: Batch, offered: Offered, file: Path) -> Path | None:
    letter = party.box.read(batch.address(COORDINATOR, "score"), Routing)
    own = party.box.read(batch.address(party.name, "offer"), Offer)
    for payload in filter(own.has, ("ids", "gradients", "sent")):
        own.discard(payload)
    if party.name not in batch.receivers:
        return None
    routed = offered.channel.receive(letter, party.index.target.outputs)
    scorers = {site: routing.flagged(routed.senders, n) for n, site in enumerate(party.sites)}
    table = predictor.joint_table(routed.mean, scorers, party.index.target)
    if offered.rows.written_ids is not None:
        table.insert(0, party.federation.id or "id", offered.rows.written_ids.tolist())
    predictions.write_csv(table, file)
    return file
