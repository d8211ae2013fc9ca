"""One party's access to one training in the exchange."""

from collections.abc import Callable, Mapping
from typing import Any

from fedloom import limits
from fedloom.errors import FedloomError
from fedloom.exchange import envelope
from fedloom.exchange.address import Address, PayloadName, parse_chunk_name, prefix
from fedloom.exchange.draft import Admit, Draft
from fedloom.exchange.envelope import Binding, Verified
from fedloom.exchange.keys import PrivateKey, PublicKey
from fedloom.exchange.letter import Letter, Payloads, blaming
from fedloom.exchange.store import Store
from fedloom.frozen import Frozen
from fedloom.names import COORDINATOR, party_title
from fedloom.protocol import Step

OPENING = Address(COORDINATOR, Step.OPEN)


class NotYetError(FedloomError):
    """A step was run before one whose result it needs."""


class Mailbox:
    def __init__(
        self,
        store: Store,
        training: str,
        owner: str,
        private: PrivateKey,
        directory: Mapping[str, PublicKey],
        gate: Admit | None = None,
    ) -> None:
        self.store, self.training, self.owner = store, training, owner
        self._private, self._directory, self._gate = private, directory, gate
        self._opening = ""
        self._last_opened: dict[tuple[str, str], tuple[object, Letter[Any]]] = {}

    def draft(self, step: str, round: int = 0, attempt: int = 0, batch: str = "") -> Draft:
        address = Address(self.owner, step, round, attempt, batch)
        return Draft(
            self.store, address, self._binding(address), self._private, self._directory, self._gate
        )

    def secret(self, *purpose: str | int) -> bytes:
        """The owner's alone. The same in every retry, and new for each training and purpose."""
        return self._private.derive(self.training, self._opening_digest(), *purpose)

    def of_training(self, store: Store, training: str) -> Mailbox:
        """The same party's, for another training."""
        return Mailbox(store, training, self.owner, self._private, self._directory, self._gate)

    def lasting_secret(self, *purpose: str) -> bytes:
        """The owner's alone, and the same in all its trainings."""
        return self._private.derive("lasting", *purpose)

    def has(self, address: Address) -> bool:
        """Whether any file stands there. It is verified when it is read."""
        return self.store.exists(address.path)

    def verified(self, address: Address) -> Verified | None:
        """The commit at `address`, if there is one. Anything else in its place raises."""
        content = self.store.get(address.path, limits.MAX_COMMIT_BYTES)
        if content is None:
            return None
        expected = self._binding(address)
        with blaming(self.store, address.path):
            return envelope.verify(bytes(content), expected, self._directory[address.sender])

    def find[M: Frozen](self, address: Address, kind: type[M]) -> Letter[M] | None:
        """Always reads the file, but opens it again only if it differs from the last time."""
        commit = self.verified(address)
        if commit is None:
            return None
        slot, seen = (address.sender, address.step), (kind, commit.digest)
        before, letter = self._last_opened.get(slot, (None, None))
        if letter is None or before != seen:
            letter = Letter(self.store, address, commit, kind, (self.owner, self._private))
            self._last_opened[slot] = seen, letter
        return letter

    def read[M: Frozen](self, address: Address, kind: type[M]) -> Letter[M]:
        letter = self.find(address, kind)
        if letter is None:
            raise self._missing(address)
        return letter

    def payloads(self, address: Address) -> Payloads:
        commit = self.verified(address)
        if commit is None:
            raise self._missing(address)
        return Payloads(self.store, address, commit, (self.owner, self._private))

    def rounds(self, sender: str, step: str) -> list[int]:
        """The rounds for which some file stands in the step's place, verified or not."""
        names = self.store.names(Address(sender, step).folder)
        return sorted({int(name) for name in names if name.isdecimal()})

    def sweep(self, spent: Callable[[PayloadName], bool]) -> None:
        """Deletes own payloads by name, so that those of a crashed step go too."""
        folder = f"{prefix(self.owner)}/payloads"
        for name in self.store.names(folder):
            payload = parse_chunk_name(name)
            if payload is not None and spent(payload):
                self.store.delete(f"{folder}/{name}")

    def _binding(self, address: Address) -> Binding:
        return Binding(
            training=self.training,
            opening="" if address == OPENING else self._opening_digest(),
            sender=address.sender,
            step=address.step,
            round=address.round,
            attempt=address.attempt,
            batch=address.batch,
        )

    def _opening_digest(self) -> str:
        if not self._opening:
            commit = self.verified(OPENING)
            if commit is None:
                raise self._missing(OPENING)
            self._opening = commit.digest
        return self._opening

    def _missing(self, address: Address) -> NotYetError:
        return NotYetError(
            f"{party_title(address.sender)} has not done step {address.step}: "
            f"there is no {self.store.address}/{address.path}."
        )
