"""What the coordinator reads back of a round that `weigh` has closed."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any

from fedloom.errors import VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import (
    Call,
    Masked,
    NoisedTally,
    RoundWeights,
    Scored,
    ShownTally,
    Turn,
    Upload,
)
from fedloom.methods import metrics
from fedloom.methods.selection import Candidate
from fedloom.names import COORDINATOR, payload_for
from fedloom.parties.party import Party
from fedloom.protocol import Post, Step


def attempt(party: Party, round: int) -> int:
    """The round's latest: the number of those that were void."""
    return next(n for n in count() if not party.box.has(Address(COORDINATOR, Post.VOID, round, n)))


def is_void(party: Party, turn: Turn) -> bool:
    return party.box.has(Address(COORDINATOR, Post.VOID, turn.round, turn.attempt))


def weighed(party: Party, round: int) -> Letter[RoundWeights]:
    address = Address(COORDINATOR, Step.WEIGH, round, attempt(party, round))
    return party.box.read(address, RoundWeights)


def weights(party: Party, round: int) -> RoundWeights:
    return weighed(party, round).message


def call(party: Party, round: int, number: int | None = None) -> tuple[Call, str]:
    """As a site reads it, with the hash that binds the masks. Of that attempt, or the latest."""
    number = attempt(party, round) if number is None else number
    commit = party.box.payloads(Address(COORDINATOR, Step.WEIGH, round, number))
    return commit.attached("call", Call), commit.digest


def masks(party: Party, round: int) -> dict[str, Letter[Masked]]:
    """Those in the round's secure sum, if it had one."""
    letter = weighed(party, round)
    return {
        site: party.box.read(Address(site, Step.MASK, round, letter.address.attempt), Masked)
        for site in (letter.message.call.sites if letter.message.call else ())
    }


def awaited(party: Party, turn: Turn, step: Step) -> list[str]:
    """Who is to take a step of this turn."""
    if step is Step.MASK and turn.round and party.box.has(turn.place(COORDINATOR, Step.WEIGH)):
        return call(party, turn.round, turn.attempt)[0].sites
    if step is Step.ANSWER and party.box.has(weighed := turn.place(COORDINATOR, Step.WEIGH)):
        passed = party.box.payloads(weighed)
        return [site for site in party.index.partners if passed.has(payload_for(site, "products"))]
    return step.parties(party.federation)


def counted_uploads(
    party: Party, round: int, sites: Iterable[str] | None = None
) -> dict[str, Letter[Upload]]:
    """The very uploads that were weighed. A site could sign another and put it in its place."""
    weighed, letters = weights(party, round).uploads, {}
    for site in weighed if sites is None else sites:
        letter = letters[site] = party.box.read(Address(site, Step.TRAIN, round), Upload)
        if letter.digest != weighed.get(site):
            raise VerificationError(
                f"The file {party.box.store.address}/{letter.address.path} was replaced after it "
                "was weighed."
            )
    return letters


def counted_upload(party: Party, site: str, round: int) -> Letter[Upload]:
    return counted_uploads(party, round, [site])[site]


def hashes(letters: Iterable[Letter[Any]]) -> dict[str, str]:
    return {letter.address.path: letter.digest for letter in letters}


def candidate(round: int, scores: Mapping[str, Scored]) -> Candidate:
    losses = {
        site: (scored.held_out.loss, scored.held_out.weight)
        for site, scored in scores.items()
        if scored.held_out
    }
    return Candidate(round=round, losses=losses)


def figures(party: Party, tally: metrics.Tally | NoisedTally | None) -> metrics.Metrics:
    if isinstance(tally, ShownTally | NoisedTally):
        return {str(name): value for name, value in tally.figures.items()}
    if tally and not party.index.target.fits(tally):  # its secure sum lacked a site
        return {"loss": tally.loss}
    return party.index.target.figures(tally) if tally else {}
