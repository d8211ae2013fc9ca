"""Loads MLflow, and changes its defaults for our calls while the user's own calls keep theirs."""

import contextlib
import functools
import gc
import logging
import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Patience(NamedTuple):
    seconds: int  # of silence from the server
    retries: int


# MLflow's own default is to try for four minutes, and for twenty if the server hangs.
PROBE, CALL, TRANSFER = Patience(5, 0), Patience(20, 2), Patience(120, 2)

_defaults: ContextVar[dict[str, object] | None] = ContextVar("mlflow_defaults", default=None)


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
    """Holds in this thread only. A variable that the user has set still wins."""
    _load()
    token = _defaults.set(_variables(patience))
    try:
        yield
    finally:
        _defaults.reset(token)


def _variables(patience: Patience) -> dict[str, object]:
    return {
        "MLFLOW_HTTP_REQUEST_TIMEOUT": patience.seconds,
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": patience.retries,
        "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": 1,
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": True,
        "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": False,
    }


@functools.cache
def _load() -> None:
    silence()
    from mlflow import environment_variables

    # The client takes these settings from the environment alone, which all threads share.
    for name in _variables(CALL):
        variable = getattr(environment_variables, name)
        variable.get = functools.partial(_setting, name, variable.get)
    for talkative in ("mlflow.store.db.utils", "mlflow.store.model_registry.abstract_store"):
        logging.getLogger(talkative).addFilter(
            lambda record: record.levelno > logging.INFO or _defaults.get() is None
        )


def _setting(name: str, usual: Callable[[], object]) -> object:
    ours = _defaults.get()
    return usual() if ours is None or name in os.environ else ours[name]
