"""What the pods of one KFP run note in the exchange, since a killed pod can tell nobody.

The notes hold no words and are not signed. Whoever can forge one could as well delete a message.
"""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress

from fedloom.errors import ExchangeError
from fedloom.exchange.address import prefix
from fedloom.exchange.store import Store
from fedloom.names import segment

BEAT = 5.0  # seconds between two signs of life
SILENCE = 120.0  # after which a party is dead. An evicted pod is usually back sooner.
FAILED, FINISHED = b"failed", b"finished"  # a party's last sign


class Ledger:
    def __init__(self, store: Store, run: str) -> None:
        self.store, self._run = store, segment(run)

    def count(self, party: str, kind: str) -> int:
        return len(self.store.names(self._path(party, kind)))

    def add(self, party: str, kind: str, tag: str = "") -> None:
        self.store.put(f"{self._path(party, kind)}/{tag}-{secrets.token_hex(8)}", b"")

    def clear(self, party: str, kind: str, tag: str = "") -> None:
        folder = self._path(party, kind)
        for name in self.store.names(folder):
            if name.startswith(f"{tag}-"):
                self.store.delete(f"{folder}/{name}")

    def beat(self, party: str, sign: bytes = b"") -> None:
        with suppress(ExchangeError):  # the party's own work meets the outage, and reports it
            self.store.put(self._path(party, "pulse"), sign or secrets.token_hex(8).encode())

    def pulse(self, party: str) -> bytes | None:
        """None until the party has started, and for ever if it is in another run."""
        sign = self.store.get(self._path(party, "pulse"), 100)
        return None if sign is None else bytes(sign)

    def _path(self, party: str, kind: str) -> str:
        return f"{prefix(party)}/runs/{self._run}/{kind}"


class Lookout:
    """Tells which parties of the run have failed or fallen silent. It compares no clocks."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._seen: dict[str, tuple[bytes | None, float, float]] = {}  # sign, when, silent for

    def gone(self, parties: Iterable[str]) -> list[str]:
        return [party for party in parties if self._is_gone(party)]

    def _is_gone(self, party: str) -> bool:
        sign, looked, silence = self._seen.get(party, (None, -BEAT, 0.0))
        if (passed := time.monotonic() - looked) >= BEAT:
            with suppress(ExchangeError):
                before, sign = sign, self._ledger.pulse(party)
                # A long gap may have been an outage, in which the party could not beat.
                silence = silence + min(passed, SILENCE / 8) if sign and sign == before else 0.0
            self._seen[party] = sign, time.monotonic(), silence
        return sign == FAILED or silence >= SILENCE
