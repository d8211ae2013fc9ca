"""Local training. A site first scores the model that it is given, on its held-out rows."""

from fedloom import modes
from fedloom.errors import InputError
from fedloom.modes import sweeping
from fedloom.names import COORDINATOR
from fedloom.parties.party import SETUP, Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    turn = party.turn() if round else SETUP
    if turn.round != round or party.has_done(Step.TRAIN, round):
        return
    if party.box.verified(turn.place(COORDINATOR, Step.WEIGH)):
        return
    draft = party.box.draft(Step.TRAIN, round)
    if round > party.federation.rounds:
        raise InputError(f"its copy of the file allows only {party.federation.rounds} rounds")
    upload = modes.learning(party.federation).train(party, turn, draft)
    if round:
        sweeping.at_site(party, turn)
    draft.commit(upload, [COORDINATOR])
