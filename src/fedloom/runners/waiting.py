"""Waits for other parties by polling the exchange, less often the longer it takes."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from fedloom.errors import FedloomError, GoneError
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Failure
from fedloom.names import COORDINATOR, listed, party_title, slug
from fedloom.parties.party import Party
from fedloom.runners.progress import Progress
from fedloom.storage import is_url

log = logging.getLogger("fedloom")

_LONGEST_PAUSE = 15.0
_WORTH_SAYING = 3.0  # seconds


Gone = Callable[[Sequence[str]], Sequence[str]]  # which of these parties will not come


def nobody(parties: Sequence[str]) -> Sequence[str]:
    """Parties that run apart cannot know: one that has stopped may be started again."""
    return ()


class Waiter:
    def __init__(
        self, party: Party, progress: Progress, gone: Gone = nobody, batch: str = ""
    ) -> None:
        self._party, self._progress, self._gone, self._batch = party, progress, gone, batch
        # The shortest pause, and the share of the time waited so far that a pause may add.
        self._least, self._share = (0.1, 0.25) if is_url(party.box.store.address) else (0.002, 0.05)
        self._notices: dict[str, str] = {}

    def missing_after(
        self,
        limit: float,
        what: str,
        parties: Sequence[str],
        arrived: Callable[[str], bool],
        enough: Callable[[list[str]], bool] = lambda missing: False,
    ) -> list[str]:
        """Returns those who have not arrived when `limit` has passed, or when that is `enough`."""
        started, missing, survey_at = time.monotonic(), list(parties), _WORTH_SAYING
        while True:
            # All must come, so it is enough to look for one at a time.
            while missing and arrived(missing[0]):
                del missing[0]
            waited = time.monotonic() - started
            over = waited >= limit or (bool(missing) and enough(missing))
            if missing and (over or waited >= survey_at):
                missing, survey_at = [name for name in missing if not arrived(name)], 2 * waited
                self._report(what, missing)
            if not missing or over:
                return missing
            pause = min(max(self._least, self._share * waited), _LONGEST_PAUSE)
            time.sleep(min(pause, limit - waited))

    def require(
        self, limit: float, what: str, parties: Sequence[str], arrived: Callable[[str], bool]
    ) -> None:
        def is_hopeless(missing: list[str]) -> bool:
            return any(not arrived(name) for name in self._gone(missing))

        if missing := self.missing_after(limit, what, parties, arrived, is_hopeless):
            notices = " ".join(self._notices[name] for name in missing if name in self._notices)
            if gone := self._gone(missing):
                raise GoneError(
                    f"{party_title(gone[0])} has stopped before {what}. {notices}".rstrip()
                )
            raise FedloomError(
                f"Waited {limit:g} s in vain for {what} from {listed(missing)}, in "
                f"{self._party.box.store.address}. {notices}".rstrip()
            )

    def for_commits(self, step: str, round: int, parties: Sequence[str]) -> None:
        box = self._party.box
        self.require(
            self._party.federation.wait,
            f"step {step}",
            parties,
            lambda name: box.has(Address(name, step, round, batch=self._batch)),
        )

    def _report(self, what: str, missing: Sequence[str]) -> None:
        if missing:
            self._progress.say(f"waiting for {what} from {listed(missing)}")
        box, step = self._party.box, _notice_step(self._batch)
        for name in missing:
            with suppress(FedloomError):  # a notice only explains, so a bad one is passed over
                if numbers := box.rounds(name, step):
                    reason = box.read(Address(name, step, numbers[-1]), Failure).message.reason
                    notice = f"{party_title(name)} last stopped with: {reason}"
                    if self._notices.get(name) != notice:
                        log.warning("%s", notice)
                    self._notices[name] = notice


def leave_notice(party: Party, error: Exception, batch: str = "") -> None:
    """Tells those who wait for this party why it stopped. They wait on: it may come back."""
    step = _notice_step(batch)
    with suppress(FedloomError):
        number = max(party.box.rounds(party.name, step), default=0) + 1
        readers = party.sites if party.name == COORDINATOR else [COORDINATOR]
        party.box.draft(step, number).commit(Failure.of(error), readers)


def _notice_step(batch: str) -> str:
    """A training and each of its batches have notices of their own."""
    return f"stopped-{slug(batch)}" if batch else "stopped"
