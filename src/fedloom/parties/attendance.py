"""Who took part in a step, who did not and why, and whether they are enough."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fedloom.concurrency import overlapped
from fedloom.errors import ChangedError, FedloomError, VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Call, Failure, Masked, Scored, ShownTally, Turn, Void
from fedloom.methods.metrics import Tally
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.party import Party
from fedloom.protocol import Post, Step

log = logging.getLogger("fedloom")


class QuorumError(FedloomError):
    """Too few sites took part. Nothing was committed, so a resume tries the round again."""


class LostError(FedloomError):
    """A secure sum cannot be made. With no site to blame, `reason` ends the run."""

    def __init__(self, lost: Mapping[str, str], reason: str = "") -> None:
        super().__init__(reason)
        self.lost = lost


@dataclass
class Attendance[S: Scored, T]:
    letters: dict[str, Letter[S]] = field(default_factory=dict)
    findings: dict[str, T] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


def note_address(site: str, step: str, turn: Turn) -> Address:
    return Address(site, f"{step}-failed", turn.round, turn.number)


def excuse(party: Party, step: str, turn: Turn, failure: Failure) -> None:
    note = note_address(party.name, step, turn)
    party.box.draft(note.step, note.round, note.attempt).commit(failure, [COORDINATOR])


def take[S: Scored, T](
    party: Party, step: str, turn: Turn, kind: type[S], inspect: Callable[[Letter[S]], T]
) -> Attendance[S, T]:
    """`inspect` raises VerificationError to leave a site out."""

    barred = {} if turn.stop else _lost_before(party, turn)

    def call(site: str) -> tuple[Letter[S], T] | str:
        if site in barred:
            return barred[site]
        try:
            letter = party.box.find(Address(site, step, turn.round), kind)
            if letter is None:
                return reason(party, site, step, turn)
            check_tally(party, letter, letter.message.held_out)
            return letter, inspect(letter)
        except VerificationError as error:
            return error.public

    attendance: Attendance[S, T] = Attendance()
    for site, answer in zip(party.sites, overlapped(call, party.sites), strict=True):
        if isinstance(answer, str):
            attendance.absent[site] = answer
        else:
            attendance.letters[site], attendance.findings[site] = answer
    if attendance.absent:
        log.warning("Round %d: %s", turn.round, describe(attendance.absent))
    needed = party.federation.needed if turn.round else len(party.sites)
    if len(attendance.letters) < needed:
        what = "Scoring the last model" if turn.stop else f"Round {turn.round}"
        raise QuorumError(
            f"{what} needs {needed} of {len(party.sites)} sites and has "
            f"{len(attendance.letters)}. {describe(attendance.absent)}"
        )
    return attendance


def take_masks(
    party: Party, turn: Turn, call: Call, inspect: Callable[[Letter[Masked]], None]
) -> dict[str, Letter[Masked]]:
    """Of all the listed sites. With one missing, the others' masks would not cancel."""
    letters, lost = {}, {}
    for site in call.sites:
        try:
            if letter := party.box.find(turn.place(site, Step.MASK), Masked):
                inspect(letter)
                letters[site] = letter
            else:
                lost[site] = reason(party, site, Step.MASK, turn)
        except VerificationError as error:
            lost[site] = error.public
    if lost:
        raise LostError(lost)
    return letters


def void(party: Party, turn: Turn, error: LostError) -> None:
    """Gives the attempt up. Raises unless the next one can go on without the lost sites."""
    left = len(rounds.weights(party, turn.round).shares) - len(error.lost)
    goes_on = bool(error.lost) and left >= party.federation.needed
    lost = {**_lost_before(party, turn), **error.lost} if goes_on else {}  # a resume asks all again
    party.box.draft(Post.VOID, turn.round, turn.attempt).commit(Void(lost=lost), [])
    if not error.lost:
        raise error
    if not goes_on:
        raise _too_few(party, turn.round, left, error.lost)
    log.warning("Round %d is tried again. %s", turn.round, describe(error.lost))


def require_rest(party: Party, round: int, lost: Mapping[str, str]) -> None:
    """Raises unless the round can go on without sites that were lost after `weigh`."""
    if lost:
        log.warning("Round %d: %s", round, describe(lost))
        if (left := len(rounds.weights(party, round).shares) - len(lost)) < party.federation.needed:
            raise _too_few(party, round, left, lost)


def _too_few(party: Party, round: int, left: int, lost: Mapping[str, str]) -> QuorumError:
    return QuorumError(
        f"Round {round} needs {party.federation.needed} of {len(party.sites)} sites and has "
        f"{left}. {describe(lost)}"
    )


def _lost_before(party: Party, turn: Turn) -> dict[str, str]:
    if not turn.attempt:
        return {}
    address = Address(COORDINATOR, Post.VOID, turn.round, turn.attempt - 1)
    return party.box.read(address, Void).message.lost


def check_tally[S: Scored](party: Party, letter: Letter[S], tally: Tally | None) -> None:
    if tally is None:
        return
    shaped = party.index.target.fits(tally)
    if party.federation.sums_securely:
        shaped = (
            isinstance(tally, ShownTally) and "loss" in tally.sums and tally.weight <= tally.rows
        )
    if not (shaped and tally.rows <= party.index.holdings[letter.address.sender].held_out_rows):
        raise letter.malformed("its scores do not fit the classes and rows that it registered")


def describe(absent: Mapping[str, str]) -> str:
    return " ".join(
        f"Site '{site}' is left out: {why.rstrip('.')}." for site, why in absent.items()
    )


def reason(party: Party, site: str, step: str, turn: Turn) -> str:
    note = party.box.find(note_address(site, step, turn), Failure)
    if note is None:
        return "it sent nothing in time"
    if note.message.fatal:
        raise ChangedError(note.message.reason)
    return note.message.reason
