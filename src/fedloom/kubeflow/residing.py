"""The one task of a resident party, which watches the other parties of its run."""

import itertools
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from fedloom.errors import FedloomError, GoneError
from fedloom.kubeflow import events, tasks
from fedloom.kubeflow.ledger import BEAT, FAILED, FINISHED, Lookout
from fedloom.kubeflow.seat import Seat
from fedloom.kubeflow.tasks import DEATHS, DIED, LIVES
from fedloom.names import COORDINATOR, party_title
from fedloom.parties.party import Party
from fedloom.runners.resident import Surroundings
from fedloom.runners.waiting import nobody
from fedloom.summary import Summary

_COORDINATOR_FAILED, _COORDINATOR_FINISHED = 10, 11  # how a site's pulse ends


def reside(take_part: Callable[..., Summary], seat: Seat, out: Path) -> Summary:
    # A process of its own, so that no long computation passes for a death.
    pulse, last_sign = tasks.fork(lambda: _beat(seat)), FAILED

    def wait(work: BaseProcess) -> None:
        connection.wait([work.sentinel, pulse.sentinel])
        pulse.join(0.1)
        work.join(0.1 if pulse.exitcode in (_COORDINATOR_FAILED, _COORDINATOR_FINISHED) else None)

    try:
        if not tasks.persist(lambda: _play(take_part, seat, out), wait):
            if pulse.exitcode == _COORDINATOR_FAILED:
                raise GoneError("The coordinator has stopped, so this site stops too.")
            late = "it did not finish in time"  # and only fetches the result
            tasks.persist(lambda: _play(take_part, seat, out, late), BaseProcess.join)
        last_sign = FINISHED
    finally:
        pulse.kill()
        pulse.join()
        with suppress(FedloomError):
            seat.ledger.beat(seat.name, last_sign)
    return Summary.model_validate_json((out / "summary.json").read_bytes())


def _beat(seat: Seat) -> None:
    with suppress(FedloomError):  # the work meets the same error, and reports it
        lookout = Lookout(seat.ledger)
        while seat.name == COORDINATOR or not lookout.gone([COORDINATOR]):
            seat.ledger.beat(seat.name)
            time.sleep(BEAT)
        finished = seat.ledger.pulse(COORDINATOR) == FINISHED
        sys.exit(_COORDINATOR_FINISHED if finished else _COORDINATOR_FAILED)


def _play(take_part: Callable[..., Summary], seat: Seat, out: Path, excuse: str = "") -> None:
    with seat.failing_in_mlflow():
        ledger, turns = seat.ledger, itertools.count()
        if ledger.count(seat.name, DEATHS) >= LIVES:
            if seat.name == COORDINATOR:
                raise FedloomError("It was killed twice, as when memory runs out.")
            excuse = DIED
        ledger.add(seat.name, DEATHS)
        gone = Lookout(ledger).gone if seat.name == COORDINATOR else nobody

        def require_alive(sites: list[str]) -> None:
            if lost := gone(sites):
                raise GoneError(f"{party_title(lost[0])} has stopped before it gave its key.")

        def on_turn(party: Party) -> None:
            events.tell_progress(party)
            if next(turns) == 1 and not excuse:  # it has lived through a round
                ledger.clear(seat.name, DEATHS)
                ledger.add(seat.name, DEATHS)

        try:
            federation = seat.keyed(seat.federation.wait, require_alive)
            around = Surroundings(seat.origin, gone, on_turn, excuse)
            take_part(federation, seat.name, seat.planned.training_id, out, around)
        except FedloomError:
            ledger.clear(seat.name, DEATHS)
            raise
