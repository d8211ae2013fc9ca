"""Local training. A site first scores the model that it is given, on its held-out rows."""

from fedloom.errors import InputError
from fedloom.exchange.address import Address, PayloadName
from fedloom.exchange.messages import Turn
from fedloom.modes import horizontal, hybrid
from fedloom.modes.vertical import training as vertical
from fedloom.names import COORDINATOR
from fedloom.parties.party import SETUP, Party

MODES = {"horizontal": horizontal, "vertical": vertical, "hybrid": hybrid}


def run(party: Party, round: int) -> None:
    if party.has_done("train", round) or party.box.verified(Address(COORDINATOR, "weigh", round)):
        return
    draft = party.box.draft("train", round)
    turn = party.turn() if round else SETUP
    if turn.round != round:
        return
    if round > party.federation.rounds:
        raise InputError(f"its copy of the file allows only {party.federation.rounds} rounds")
    upload = MODES[party.federation.mode].train(party, turn, draft)
    if round:
        sweep(party, turn)
    draft.commit(upload, [COORDINATOR])


def sweep(party: Party, turn: Turn) -> None:
    """Each party deletes its own payloads, so that none needs rights on another's prefix."""
    needed = MODES[party.federation.mode].needed_payloads(party.name, turn)

    def spent(name: PayloadName) -> bool:
        if name.step == "train":
            return name.round <= turn.rounds_done and (name.round, name.payload) not in needed
        return name.step == "register" and name.payload == "ids"

    party.box.sweep(spent)
