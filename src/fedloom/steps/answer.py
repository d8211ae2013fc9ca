"""A site without labels opens the round's noisy sums, and seals scores from them to the lead."""

from fedloom.exchange.messages import Answer
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    turn = party.turn()
    if party.name not in rounds.awaited(party, turn, Step.ANSWER):
        return
    if party.has_done(Step.ANSWER, round) or party.box.has(turn.place(COORDINATOR, Step.ROUTE)):
        return
    from fedloom.modes.vertical import partnering  # most pods of this step have nothing to do

    draft = party.box.draft(Step.ANSWER, round)
    partnering.answer(party, round, party.box.payloads(turn.place(COORDINATOR, Step.WEIGH)), draft)
    draft.commit(Answer(), [COORDINATOR])
