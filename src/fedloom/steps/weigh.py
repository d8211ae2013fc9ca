"""Contribution weighting: the coordinator checks and rates the uploads, and closes the round."""

from fedloom.modes import weighing as global_model
from fedloom.modes.vertical import weighing as vertical
from fedloom.parties.party import SETUP, Party

_MODES = {"horizontal": global_model, "hybrid": global_model, "vertical": vertical}


def run(party: Party, round: int) -> None:
    if party.has_done("weigh", round):
        return
    draft = party.box.draft("weigh", round)
    turn = party.turn() if round else SETUP
    if turn.round == round:
        # Sites may see that it exists, but not read it.
        draft.commit(_MODES[party.federation.mode].weigh(party, turn, draft), [])
