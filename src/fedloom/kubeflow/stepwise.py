"""The tasks of a stepwise pipeline, in which a failed turn of the loop does not stop the next."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from fedloom.config.federation import Federation
from fedloom.kubeflow import tasks
from fedloom.kubeflow.events import Event
from fedloom.kubeflow.seat import Seat
from fedloom.kubeflow.tasks import DEATHS, DIED, LIVES, GivenUpError
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.protocol import STOP, Step
from fedloom.steps.perform import give_up, perform

DONE = 0  # what `next_round` answers once this run has published
PUBLISHED, _FAILED, _TURNS = "published", "failed", "turns"  # in the ledger
_TRIES = 2


def answer(seat: Seat, step: str, round: int) -> None:
    """A site's step after set-up. One that hangs or keeps dying is an absence, not a failure."""

    def work() -> None:
        if seat.ledger.count(seat.name, DEATHS) >= LIVES:
            excuse(DIED)
            return
        seat.ledger.add(seat.name, DEATHS, step)
        try:
            perform(step, replace(seat.join(), short_lived=True), round)
        finally:
            seat.ledger.clear(seat.name, DEATHS, step)

    def excuse(reason: str) -> None:
        print(f"Site '{seat.name}' is absent: {reason}.", flush=True)
        give_up(step, seat.join(), round, reason)

    deadline = seat.federation.deadline
    if not tasks.persist(work, lambda process: process.join(deadline)):
        seat.ledger.clear(seat.name, DEATHS, step)
        excuse(f"it did not finish within the deadline of {deadline:g} s")


def turns(federation: Federation) -> int:
    """Of the loop: one per round, one to close, and spares for rounds that must be redone."""
    return federation.rounds + 1 + 2 + federation.rounds // 20


@contextmanager
def trying(seat: Seat, round: int) -> Iterator[None]:
    """Around a step of the coordinator's. The note stays if the step fails or is killed."""
    kind, this_try = f"{_FAILED}-{round}", secrets.token_hex(4)
    seat.ledger.add(COORDINATOR, kind, this_try)
    yield
    seat.ledger.clear(COORDINATOR, kind, this_try)


def next_round(seat: Seat, party: Party) -> int:
    """Raises for a round that has failed twice in this run."""
    ledger, federation = seat.ledger, party.federation
    ledger.add(COORDINATOR, _TURNS)
    if ledger.count(COORDINATOR, _TURNS) >= turns(federation):
        # The loop's last turn closes with the rounds that are done, lest there be no model.
        party.federation = federation.model_copy(update={"rounds": 1})
    round = perform(Step.NEXT_ROUND, party)
    party.federation = federation
    turn = party.turn()
    # A pipeline that closes after its loop names STOP again and again.
    repeats = 0 if round == STOP else ledger.count(COORDINATOR, f"turn-{turn.number}")
    failures = ledger.count(COORDINATOR, f"{_FAILED}-{round}")
    if failures >= _TRIES or repeats >= _TRIES + _may_do_without_the_dead(seat):
        what = "Publishing the model" if round == STOP else f"Round {round}"
        raise GivenUpError(f"{what} failed twice, and is not tried again.")
    ledger.add(COORDINATOR, f"turn-{turn.number}")
    if turn.stop and not turn.early and turn.round < federation.rounds:
        Event(progress=(f"Redone rounds have used up the run, after round {turn.round}.",)).tell()
    return round


def _may_do_without_the_dead(seat: Seat) -> bool:
    """A killed container fails its turn, so going on without its site takes one more."""
    deaths = [seat.ledger.count(site, DEATHS) for site in seat.federation.sites]
    return any(deaths) and sum(count < LIVES for count in deaths) >= seat.federation.needed
