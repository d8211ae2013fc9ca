"""Changes MLflow's defaults while our calls last, so that the user's own calls keep theirs."""

import contextlib
import gc
import logging
import os
import threading
from collections.abc import Iterator
from typing import NamedTuple


class Patience(NamedTuple):
    seconds: int  # of silence from the server
    retries: int


# MLflow's own default is to try for four minutes, and for twenty if the server hangs.
PROBE, CALL, TRANSFER = Patience(5, 0), Patience(20, 2), Patience(120, 2)

_one_thread = threading.RLock()  # all threads share the environment
_ours: set[str] = set()  # the variables that are set for a call of ours
for _talkative in ("mlflow.store.db.utils", "mlflow.store.model_registry.abstract_store"):
    logging.getLogger(_talkative).addFilter(lambda line: line.levelno > logging.INFO or not _ours)


def silence() -> None:
    """MLflow reads these as it is imported, so they cannot be limited to our calls."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_DISABLE_AGENT_HINT", "true")


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Imports make many objects and no garbage. Searching them costs a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # files them all as old, without a search
            gc.freeze()
            gc.unfreeze()
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def our_defaults(patience: Patience) -> Iterator[None]:
    """A variable that the user has set wins. The client takes these from the environment alone."""
    variables = {
        "MLFLOW_HTTP_REQUEST_TIMEOUT": str(patience.seconds),
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": str(patience.retries),
        "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    }
    with _one_thread, contextlib.ExitStack() as undo:
        for name, value in variables.items():
            if name not in os.environ:
                _ours.add(name)
                undo.callback(_ours.remove, name)
                undo.callback(os.environ.pop, name, None)
            elif name in _ours:  # set by an enclosing call
                undo.callback(os.environ.update, {name: os.environ[name]})
            if name in _ours:
                os.environ[name] = value
        yield
