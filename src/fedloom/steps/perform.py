"""Runs one step for one party. Every runner comes through here."""

import importlib
import logging

from fedloom.errors import ExchangeError, FedloomError, InputError
from fedloom.exchange.messages import Failure
from fedloom.names import COORDINATOR, party_title
from fedloom.parties import attendance
from fedloom.parties.party import Party
from fedloom.protocol import NEXT_ROUND, TABLE, Phase

log = logging.getLogger("fedloom.site")


def perform(step: str, party: Party, round: int = 0) -> int:
    """Returns the round that it worked on, which `next_round` and the closing steps find alone.

    After set-up, a site that fails is absent: it says so, and the others go on without it.
    """
    rows = [row for row in (*TABLE, NEXT_ROUND) if row.name == step]
    if not any(party.federation.mode in row.modes for row in rows):
        raise InputError(f"mode: {party.federation.mode} has no step {step}.")
    if party.name not in rows[0].parties(party.federation):
        raise InputError(f"{party_title(party.name)} has no part in step {step}.")
    if step != "open":
        party.check_job()
    module = importlib.import_module(f"fedloom.steps.{step}")
    if step == NEXT_ROUND.name:
        return int(module.run(party))
    if rows[0].phase is Phase.CLOSING:
        round = _stop_round(party)
    turn = party.turn()
    if round and (round != turn.round or turn.stop != (rows[0].phase is Phase.CLOSING)):
        if round > turn.round:
            raise FedloomError(f"Step {step} was given round {round}, which has not begun.")
        return round  # that round is over
    try:
        module.run(party, round)
    except ExchangeError:
        raise  # with no exchange there is nowhere to leave a note
    except Exception as error:
        if party.name == COORDINATOR or not round:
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


def _stop_round(party: Party) -> int:
    turn = party.turn()
    if not turn.stop:
        raise FedloomError(f"The training has not stopped: round {turn.round} is not finished.")
    return turn.round
