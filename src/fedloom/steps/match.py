"""Private ID matching: a site adds its key to each other site's IDs, for the coordinator."""

from fedloom.names import COORDINATOR
from fedloom.parties import matching
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if not party.has_done(Step.MATCH):
        draft = party.box.draft(Step.MATCH)
        draft.commit(matching.answer(party, draft), [COORDINATOR])
