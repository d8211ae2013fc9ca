"""The worker processes of an embedded training. None that hangs or dies can hang the run."""

import logging
import os
import signal
import sys
import time
import types
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing.connection import wait

import cloudpickle

from fedloom.errors import FedloomError, InputError
from fedloom.names import COORDINATOR, party_title
from fedloom.protocol import Step
from fedloom.runners.folder import EmbeddedRun
from fedloom.runners.fork_server import CONTEXT
from fedloom.runners.worker import Logged, Order, serve
from fedloom.steps.perform import give_up


class _Worker:
    def __init__(self, run: EmbeddedRun, parties: Sequence[str]) -> None:
        self.parties = frozenset(parties)
        self.queue: deque[str] = deque()
        self.busy_since = 0.0
        self._run = _pickled(run, parties)
        self.start()

    def start(self) -> None:
        self.pipe, theirs = CONTEXT.Pipe()
        self.process = CONTEXT.Process(target=serve, args=(theirs, dict(os.environ)))
        # With the caller's script in sight, multiprocessing would run it again in the worker.
        main, sys.modules["__main__"] = sys.modules["__main__"], types.ModuleType("__main__")
        try:
            self.process.start()
        finally:
            sys.modules["__main__"] = main
        theirs.close()
        self.pipe.send_bytes(self._run)

    def order(self, step: Step, round: int) -> None:
        self.busy_since = time.monotonic()
        if self.queue:
            with suppress(ConnectionError):  # its death shows when the answer is awaited
                self.pipe.send(Order(step, round, tuple(self.queue)))

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid or 0, signal.SIGKILL)
        self.process.kill()
        self.process.join()
        self.pipe.close()


class Pool:
    """A party stays with one worker, which keeps its data in memory."""

    def __init__(self, run: EmbeddedRun, count: int, loads: Mapping[str, float]) -> None:
        self._run = run
        self._workers: list[_Worker] = []
        self._groups = _balanced(loads, count)
        self._groups[-1].append(COORDINATOR)

    def close(self) -> None:
        for worker in self._workers:
            worker.kill()

    def take(self, step: Step, round: int) -> int:
        """Runs the step for all its parties at once, and returns the first one's answer."""
        for group in self._groups[len(self._workers) :]:
            self._workers.append(_Worker(self._run, group))
        parties = step.parties(self._run.federation)
        for worker in self._workers:
            worker.queue = deque(name for name in parties if name in worker.parties)
            worker.order(step, round)
        # Only a site can be left out, and only after set-up.
        optional = (round or step is Step.EVALUATE) and parties != [COORDINATOR]
        answers: dict[str, int | FedloomError] = {}
        while busy := [worker for worker in self._workers if worker.queue]:
            limit = self._run.federation.deadline if optional else float("inf")
            soonest = min(worker.busy_since for worker in busy) + limit - time.monotonic()
            handles = [handle for w in busy for handle in (w.pipe, w.process.sentinel)]
            wait(handles, min(max(soonest, 0), 60))
            for worker in busy:
                if trouble := self._collect(worker, answers, limit):
                    name = worker.queue.popleft()
                    if not optional:
                        raise FedloomError(f"{party_title(name)} failed in {step}: {trouble}.")
                    worker.kill()
                    give_up(step, self._run.party(name), round, trouble)
                    worker.start()
                    worker.order(step, round)
        results = [answers.get(name, round) for name in parties]
        for result in results:
            if isinstance(result, FedloomError):
                raise result
        return results[0]  # type: ignore[return-value]

    @staticmethod
    def _collect(
        worker: _Worker, answers: dict[str, int | FedloomError], limit: float
    ) -> str | None:
        """Takes in what the worker has sent, and says what is wrong with it, if anything."""
        with suppress(EOFError, ConnectionError):
            while worker.queue and worker.pipe.poll():
                answer = worker.pipe.recv()
                if isinstance(answer, Logged):
                    logging.getLogger(answer.logger).log(answer.level, "%s", answer.text)
                else:
                    answers[worker.queue.popleft()] = answer
                    worker.busy_since = time.monotonic()
        if not worker.queue:
            return None
        if (code := worker.process.exitcode) is not None:
            hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
            return f"its process died with exit code {code}{hint}"
        if time.monotonic() - worker.busy_since >= limit:
            return f"it took longer than the deadline of {limit:g} s"
        return None


def _balanced(loads: Mapping[str, float], count: int) -> list[list[str]]:
    """Largest first, each to the group with the least so far."""
    groups: list[list[str]] = [[] for _ in range(count)]
    totals = [0.0] * count
    for site in sorted(loads, key=lambda site: -loads[site]):
        lightest = totals.index(min(totals))
        groups[lightest].append(site)
        totals[lightest] += loads[site]
    return groups


def _pickled(run: EmbeddedRun, parties: Sequence[str]) -> bytes:
    """A worker is sent only its own sites' DataFrames. Pickles never leave this machine."""
    others = dict.fromkeys(run.federation.sites.keys() - parties)
    try:
        return bytes(cloudpickle.dumps(replace(run, federation=run.federation.with_data(others))))
    except Exception as error:
        raise InputError(
            f"A function or table cannot be sent to a worker process: {error}"
        ) from None
