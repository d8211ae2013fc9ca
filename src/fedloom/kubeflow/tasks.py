"""How a task ends, and how it outlives the death of its work."""

import multiprocessing
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

from fedloom.errors import FedloomError, GoneError, public_reason
from fedloom.kubeflow import mounted
from fedloom.kubeflow.events import Event

LIVES = 2  # a site that dies this often in a row sits out the rest of the run
DEATHS = "deaths"  # in the ledger: noted before the work, and struck out after it
DIED = "it was killed twice, as when memory runs out, and sits out this run"


class GivenUpError(FedloomError):
    """No later turn of the loop will try again."""


@contextmanager
def reporting() -> Iterator[None]:
    """A failure with a known cause ends the task with one message and its exit code."""
    try:
        yield
    except FedloomError as error:
        final, secondary = isinstance(error, GivenUpError), isinstance(error, GoneError)
        Event(error=str(error), public=error.public, final=final, secondary=secondary).tell()
        print(f"Error: {error}", file=sys.stderr, flush=True)
        raise SystemExit(error.exit_code) from None
    except Exception as error:
        Event(error=f"{type(error).__name__}: {error}", public=public_reason(error)).tell()
        raise


@contextmanager
def keyless() -> Iterator[None]:
    """Around a plain component's work. A Secret may still bring it MLflow's login."""
    with reporting():
        mounted.use_all()
        yield


def fork(work: Callable[[], None]) -> BaseProcess:
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


def persist(work: Callable[[], None], wait: Callable[[BaseProcess], None]) -> bool:
    """Runs `work` in a process, and anew if that is killed. False if it outlasted `wait`."""
    for _ in range(LIVES + 1):
        process = fork(reporting()(work))
        wait(process)
        code = process.exitcode
        if code is None:
            process.kill()
            process.join()
            return False
        if code == 0:
            return True
        if code > 0:
            raise SystemExit(code)  # it has said why
        print(f"The work died of signal {-code}.", file=sys.stderr, flush=True)
    raise FedloomError("Its process was killed again and again, as when memory runs out.")
