"""A site sends its part of a secure sum: its statistics in set-up, then its weighted update."""

from fedloom.errors import VerificationError
from fedloom.exchange.messages import Masked
from fedloom.modes import summing
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    masking = summing.masking(party.federation)
    if not round:
        if not party.has_done(Step.MASK):
            draft = party.box.draft(Step.MASK)
            draft.commit(masking.mask_statistics(party, draft), [COORDINATOR])
        return
    turn = party.turn()
    call, digest = rounds.call(party, round, turn.attempt)
    if party.name not in call.sites:
        return
    if sent := party.box.find(turn.place(party.name, Step.MASK), Masked):
        # The difference of two sums would show a site.
        if sent.message.call != digest:
            raise VerificationError("it refuses a second list of sites for the same attempt")
        return
    draft = party.box.draft(Step.MASK, round, turn.attempt)
    masked = masking.mask_update(party, draft, turn, call, digest)
    # Too late, it would complete a sum beside which the next attempt's lacks only this site.
    if not rounds.is_void(party, turn):
        draft.commit(masked, [COORDINATOR])
