"""Global model aggregation: the sites' weighted updates make the next model."""

from fedloom.modes import families
from fedloom.parties import attendance
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if party.has_done(Step.AGGREGATE, round) or (turn := party.turn()).round != round:
        return
    draft = party.box.draft(Step.AGGREGATE, round)
    try:
        model = families.aggregator(party.index.family).aggregate(party, turn, draft)
    except attendance.LostError as error:
        attendance.void(party, turn, error)
    else:
        draft.commit(model, party.sites)
