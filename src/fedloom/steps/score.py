"""A site answers a query, and so lets the asker open its table's entries for those IDs."""

import numpy as np

from fedloom.exchange.messages import Query, Reply
from fedloom.methods import lookup
from fedloom.modes.vertical.batches import Desk, table_key
from fedloom.names import payload_for
from fedloom.protocol import Step


def run(desk: Desk, table: str, asker: str, batch: str) -> bool:
    """False if the query is still to come."""
    box, step = desk.party.box, payload_for(asker, Step.SCORE)
    ends = desk.address(box.owner, step, batch), desk.address(asker, Step.COLLECT, batch)
    if any(map(box.has, ends)):
        return True
    query = box.find(desk.address(asker, Step.QUERY, batch), Query)
    if query is None:
        return False
    draft, rows = desk.draft(step, batch), query.message.rows
    points = query.vector("points", np.uint64, 4 * rows).reshape(-1, 4)
    try:
        draft.attach_vector("points", [asker], lookup.raised(table_key(desk, table), points))
    except ValueError:
        raise query.malformed("its points are not those of IDs") from None
    draft.commit(Reply(batch=query.message.batch, rows=rows, table=table), [asker])
    return True
