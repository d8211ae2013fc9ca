"""A site seals a table of its scores. An entry opens only for a site that asks for its ID."""

from collections.abc import Callable
from typing import Any

from fedloom.exchange.messages import Offer
from fedloom.methods import lookup
from fedloom.modes.vertical.batches import Batch, table_key
from fedloom.protocol import Step


def run(batch: Batch, scores: Callable[[], Any]) -> None:
    desk, party = batch.desk, batch.desk.party
    address = desk.address(party.name, Step.OFFER, batch.table)
    if not party.box.verified(address):
        draft, values = desk.draft(Step.OFFER, batch.table), scores()
        entries = lookup.table(table_key(desk, batch.table), batch.ids, values)
        draft.attach_vector("table", desk.askers, entries)
        batch.sign_for(draft)
        draft.commit(Offer(rows=len(entries), width=values.shape[1]), desk.askers)
    batch.require_as_signed(party.box.payloads(address))
