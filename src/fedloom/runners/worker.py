"""A long-lived process that runs the steps of some parties of an embedded training."""

import gc
import logging
import multiprocessing
import os
import pickle
import signal
import threading
import traceback
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

from fedloom import threads
from fedloom.errors import FedloomError
from fedloom.names import party_title
from fedloom.parties.party import Party
from fedloom.steps.perform import perform


@dataclass(frozen=True)
class Order:
    step: str
    round: int
    parties: tuple[str, ...]


@dataclass(frozen=True)
class Logged:
    logger: str
    level: int
    text: str


class _Forward(logging.Handler):
    def __init__(self, pipe: Connection) -> None:
        super().__init__()
        self.pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        self.pipe.send(Logged(record.name, record.levelno, self.format(record)))


def serve(pipe: Connection, environment: Mapping[str, str]) -> None:
    """Answers each party of each order with the step's result or its error."""
    gc.freeze()  # so that no collection walks, and copies, the modules of the fork server
    gc.enable()
    os.setsid()  # Ctrl-C is the parent's to handle, and what a user's loop starts dies with us
    threading.Thread(target=_die_with_parent, daemon=True).start()
    os.dup2(2, 1)  # the standard output belongs to the summary
    os.environ.clear()
    os.environ.update(environment)
    log = logging.getLogger("fedloom")
    log.handlers, log.propagate = [_Forward(pipe)], False
    # A parent that is killed shows as an end of file, a reset or a broken pipe, by its timing.
    with suppress(EOFError, ConnectionError):
        _answer_orders(pipe)
    _die()


def _answer_orders(pipe: Connection) -> None:
    run = pickle.loads(pipe.recv_bytes())
    threads.use(run.federation.threads)
    parties: dict[str, Party] = {}
    while True:
        order: Order = pipe.recv()
        for name in order.parties:
            answer: int | FedloomError
            try:
                parties[name] = parties.get(name) or run.party(name)
                answer = perform(order.step, parties[name], order.round)
            except FedloomError as error:
                answer = error
            except Exception:
                problem = f"{party_title(name)} failed in step {order.step}."
                answer = FedloomError(problem, f"\n{traceback.format_exc()}")
            pipe.send(answer)


def _die_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        wait([parent.sentinel])
        _die()


def _die() -> None:
    os.killpg(0, signal.SIGKILL)
