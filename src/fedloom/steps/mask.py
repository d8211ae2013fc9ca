"""A site sends its part of a secure sum: its statistics in set-up, then its weighted update."""

from fedloom import modes
from fedloom.errors import FedloomError, VerificationError
from fedloom.exchange.messages import Masked, Turn
from fedloom.modes.summing import sending, setup, withheld
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step


def run(party: Party, round: int) -> None:
    if not round:
        if not party.has_done(Step.MASK):
            draft = party.box.draft(Step.MASK)
            draft.commit(setup.mask(party, draft), [COORDINATOR])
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
    own = withheld.find(party, round) or _trained_again(party, turn)
    masked = sending.mask(party, draft, own, call, digest)
    # Too late, it would complete a sum beside which the next attempt's lacks only this site.
    if not rounds.is_void(party, turn):
        draft.commit(masked, [COORDINATOR])


def _trained_again(party: Party, turn: Turn) -> withheld.Withheld:
    party.short_lived = False
    modes.learning(party.federation).train(party, turn, party.box.draft(Step.TRAIN, turn.round))
    own = withheld.find(party, turn.round)
    if own is None:
        raise FedloomError("its update is lost")
    sending.require_as_shown(party, turn.round, own)
    return own
