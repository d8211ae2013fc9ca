"""Runs one step for one party. Every runner comes through here."""

import importlib
import logging
from types import ModuleType

from fedloom.errors import (
    BudgetError,
    ExchangeError,
    FedloomError,
    InputError,
    UnfitError,
    VerificationError,
)
from fedloom.exchange.messages import Failure
from fedloom.names import COORDINATOR, party_title
from fedloom.parties import attendance, rounds
from fedloom.parties.party import Party
from fedloom.protocol import Step

log = logging.getLogger("fedloom.site")


def module_of(step: Step) -> ModuleType:
    """Imported on use, so that a pod loads only what its own step needs."""
    return importlib.import_module(f"fedloom.steps.{step}")


def perform(step: str, party: Party, round: int = 0) -> int:
    """Returns the round that it worked on, which `next_round` and the closing steps find alone.

    After set-up, a site that fails is absent: it says so, and the others go on without it.
    """
    if step not in party.plan.training:
        raise InputError(f"mode: {party.federation.mode} has no step {step}.")
    step = Step(step)
    if party.name not in step.parties(party.federation):
        raise InputError(f"{party_title(party.name)} has no part in step {step}.")
    if step is not Step.OPEN:
        party.check_job()
    module = module_of(step)
    if step is Step.NEXT_ROUND:
        return int(module.run(party))
    if closing := step in party.plan.closing:
        round = _stop_round(party)
    turn = party.turn()
    if round and (round != turn.round or turn.stop != closing):
        if round > turn.round:
            raise FedloomError(f"Step {step} was given round {round}, which has not begun.")
        return round  # that round is over
    if round and step in party.plan.round and rounds.is_void(party, turn):
        return round
    try:
        module.run(party, round)
    except ExchangeError:
        raise  # with no exchange there is nowhere to leave a note
    except Exception as error:
        _keep_private(party, error)
        if party.name == COORDINATOR or not round:
            raise
        if isinstance(error, UnfitError):  # bad input, which no further round would mend
            attendance.excuse(party, step, turn, Failure.of(error))
            raise
        own = isinstance(error, FedloomError)
        title = party_title(party.name)
        log.warning("%s failed in round %d: %s", title, round, error, exc_info=not own)
        attendance.excuse(party, step, turn, Failure.of(error))
    return round


def give_up(step: str, party: Party, round: int, reason: str) -> None:
    """Marks a site absent whose step hangs or has died, and so cannot say so itself."""
    turn = party.turn()
    if round in (0, turn.round):
        attendance.excuse(party, step, turn, Failure(reason=reason))


def _keep_private(party: Party, error: Exception) -> None:
    """Under `privacy.epsilon`, even a count or the number of a line must stay at its site."""
    is_at_site = party.federation.is_private and party.name != COORDINATOR
    of_rows = not isinstance(error, BudgetError | VerificationError)
    if is_at_site and of_rows and isinstance(error, FedloomError):
        public = f"{party_title(party.name)} cannot go on, and only it is told why."
        FedloomError.__init__(error, public, str(error))


def _stop_round(party: Party) -> int:
    turn = party.turn()
    if not turn.stop:
        raise FedloomError(f"The training has not stopped: round {turn.round} is not finished.")
    return turn.round
