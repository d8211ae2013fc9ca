"""Who took part in a step, who did not and why, and whether they are enough."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from fedloom.concurrency import overlapped
from fedloom.errors import ChangedError, FedloomError, VerificationError
from fedloom.exchange.address import Address
from fedloom.exchange.letter import Letter
from fedloom.exchange.messages import Failure, Scored, Turn
from fedloom.methods.metrics import Tally
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party

log = logging.getLogger("fedloom")
S = TypeVar("S", bound=Scored)
T = TypeVar("T")


class QuorumError(FedloomError):
    """Too few sites took part. Nothing was committed, so a resume tries the round again."""


@dataclass
class Attendance(Generic[S, T]):
    letters: dict[str, Letter[S]] = field(default_factory=dict)
    findings: dict[str, T] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)


def note_address(site: str, step: str, turn: Turn) -> Address:
    return Address(site, f"{step}-failed", turn.round, turn.number)


def excuse(party: Party, step: str, turn: Turn, failure: Failure) -> None:
    note = note_address(party.name, step, turn)
    party.box.draft(note.step, note.round, note.attempt).commit(failure, [COORDINATOR])


def take(
    party: Party, step: str, turn: Turn, kind: type[S], inspect: Callable[[Letter[S]], T]
) -> Attendance[S, T]:
    """`inspect` raises VerificationError to leave a site out."""

    def call(site: str) -> tuple[Letter[S], T] | str:
        try:
            letter = party.box.find(Address(site, step, turn.round), kind)
            if letter is None:
                return _reason(party, site, step, turn)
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


def check_tally(party: Party, letter: Letter[S], tally: Tally | None) -> None:
    held_out = party.index.holdings[letter.address.sender].held_out_rows
    if tally is not None and not (tally.fits(party.classes) and tally.rows <= held_out):
        raise letter.malformed("its scores do not fit the classes and rows that it registered")


def describe(absent: Mapping[str, str]) -> str:
    return " ".join(
        f"Site '{site}' is left out: {why.rstrip('.')}." for site, why in absent.items()
    )


def _reason(party: Party, site: str, step: str, turn: Turn) -> str:
    note = party.box.find(note_address(site, step, turn), Failure)
    if note is None:
        return "it sent nothing in time"
    if note.message.fatal:
        raise ChangedError(note.message.reason)
    return note.message.reason
