"""Tracks in a thread, so that a slow or absent MLflow never holds up a round."""

import threading
from types import TracebackType
from typing import Self

from fedloom.errors import FedloomError, public_reason
from fedloom.parties.party import Party
from fedloom.results.tracked import Tracking, UnregisteredError
from fedloom.summary import Summary
from fedloom.tracking import packaging

_PAUSE = 3.0  # seconds between two updates; short rounds are logged together
_LONGEST_PAUSE = 60.0


class BackgroundTracking:
    def __init__(self, coordinator: Party) -> None:
        self._tracking = Tracking(coordinator)
        self._news, self._over = threading.Event(), threading.Event()
        self._began = False
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        if not self._tracking.tracker.is_local:
            self._tracking.check_login()
        self._thread.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, UnregisteredError) or error is None:
            return
        interrupted = isinstance(error, KeyboardInterrupt)
        self._stop(wait=self._began or not interrupted)
        if not interrupted:
            self._tracking.fail(public_reason(error))
        elif self._began:
            self._tracking.fail("It was interrupted.", "KILLED")

    def nudge(self) -> None:
        """A round has begun or ended."""
        self._began = True
        self._news.set()

    def finish(self) -> Summary:
        self._stop(wait=True)
        return self._tracking.finish()

    def _stop(self, *, wait: bool) -> None:
        self._over.set()
        self._news.set()
        if wait:
            self._thread.join()

    def _follow(self) -> None:
        if self._tracking.tracker.is_local:
            try:
                self._tracking.check_login()  # opens the store while the sites set up
            except FedloomError:
                return  # `finish` meets it again, and reports it
        packaging.prepare()
        pause = _PAUSE
        while self._news.wait() and not self._over.is_set():
            self._news.clear()
            pause = _PAUSE if self._tracking.catch_up() else min(2 * pause, _LONGEST_PAUSE)
            self._over.wait(pause)
