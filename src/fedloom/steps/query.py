"""A site asks for the other sites' scores of a batch. They see only how many IDs it has."""

from fedloom.exchange.messages import Query
from fedloom.methods import lookup
from fedloom.modes.vertical.batches import Batch
from fedloom.protocol import Step


def run(batch: Batch, sources: list[str]) -> None:
    """With no sources, it only binds the name to the data."""
    desk, party = batch.desk, batch.desk.party
    address = desk.address(party.name, Step.QUERY, batch.name)
    if not party.box.verified(address):
        draft = desk.draft(Step.QUERY, batch.name)
        points = lookup.points(batch.ids if sources else [])
        draft.attach_vector("points", sources, lookup.raised(batch.blinder, points))
        batch.sign_for(draft)
        draft.commit(Query(batch=batch.name, rows=len(batch.rows)), sources)
    batch.require_as_signed(party.box.payloads(address))
    if sources and not party.box.has(desk.address(party.name, Step.COLLECT, batch.name)):
        party.box.store.create(batch.bell, b"")
