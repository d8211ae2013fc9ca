"""Contribution weighting: the coordinator checks and rates the uploads, and closes the round."""

from fedloom import modes
from fedloom.parties.party import SETUP, Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    turn = party.turn() if round else SETUP
    if turn.round == round and not party.box.verified(turn.place(party.name, Step.WEIGH)):
        draft = party.box.draft(Step.WEIGH, round, turn.attempt)
        # Sites may see that it exists, but not read it.
        draft.commit(modes.assembly(party.federation).weigh(party, turn, draft), [])
