"""The coordinator settles whose answers count in a round."""

from fedloom.errors import VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Answer, Routing
from fedloom.parties import attendance, rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step


def counted(party: Party, round: int) -> Routing:
    """The part of the round's routing that is about answers."""
    if not (round and party.index.partners):
        return Routing(contributors={}, weights={})
    turn, letters, unanswered = party.turn(), {}, {}
    for site in rounds.awaited(party, turn, Step.ANSWER):
        try:
            if letter := party.box.find(Address(site, Step.ANSWER, round), Answer):
                letters[site] = letter
            else:
                unanswered[site] = attendance.reason(party, site, Step.ANSWER, turn)
        except VerificationError as error:
            unanswered[site] = error.public
    attendance.require_rest(party, round, unanswered)
    earlier = party.from_coordinator(Step.ROUTE, round - 1, Routing).message.answers
    return Routing(
        contributors={},
        weights={},
        answers=earlier | {site: (*earlier.get(site, ()), round) for site in letters},
        unanswered=unanswered,
        commits=rounds.hashes(letters.values()),
    )
