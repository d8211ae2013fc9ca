"""A verified commit as one of its recipients reads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike, NDArray
from pydantic import Field, ValidationError

from fedloom import limits
from fedloom.errors import VerificationError
from fedloom.exchange import envelope
from fedloom.exchange.address import Address
from fedloom.exchange.envelope import Attachment, BrokenEnvelopeError, Verified
from fedloom.exchange.keys import PrivateKey
from fedloom.exchange.store import Store
from fedloom.frozen import Frozen

Arrays = dict[str, NDArray[Any]]
SLICE = 2**21  # values of a vector in each chunk


class Body[M: Frozen](Frozen):
    at: float = Field(ge=0, le=1e11)  # on the sender's clock
    seconds: float = Field(ge=0, le=1e9)  # that the step took
    message: M


@cache
def body_of[M: Frozen](kind: type[M]) -> type[Body[M]]:
    """pydantic keeps these classes only weakly, and each takes a millisecond to make."""
    return Body[kind]  # type: ignore[valid-type]


@contextmanager
def blaming(store: Store, path: str) -> Iterator[None]:
    """Reports whatever is wrong with a file by its path."""
    try:
        yield
    except BrokenEnvelopeError as problem:
        raise VerificationError(f"The file {store.address}/{path} {problem}.") from None
    except ValidationError as invalid:
        place = ".".join(map(str, invalid.errors()[0]["loc"]))[:100]
        raise VerificationError(
            f"The file {store.address}/{path} holds a malformed message, at {place!r}."
        ) from None


class Payloads:
    """Those of a commit, for a party that need not be able to read its message."""

    def __init__(
        self, store: Store, address: Address, commit: Verified, reader: tuple[str, PrivateKey]
    ) -> None:
        self.address = address
        self.digest = commit.digest
        self._store, self._commit, self._reader = store, commit, reader
        self._keys: dict[int, bytes] = {}

    @cached_property
    def size(self) -> int:
        """Bytes of the commit and its payloads."""
        payloads = self._commit.header.payloads.values()
        return len(self._commit.content) + sum(payload.size for payload in payloads)

    def has(self, payload: str) -> bool:
        return payload in self._commit.header.payloads

    def size_of(self, payload: str) -> int:
        """In bytes."""
        return self._attachment(payload).size

    def slice(self, payload: str, dtype: DTypeLike, length: int, start: int) -> NDArray[Any]:
        """Up to SLICE values, from `start`, of a vector that must have exactly `length`."""
        width, size = np.dtype(dtype).itemsize, self._attachment(payload).size
        if size != length * width:
            raise self.malformed(f"its {payload} has {size // width:,} values, not {length:,}")
        chunk = self._chunk(payload, start // SLICE)
        if len(chunk) != min(SLICE, length - start) * width:
            raise self.malformed(f"its {payload} is cut into slices of the wrong size")
        return np.frombuffer(chunk, dtype)

    def vector(self, payload: str, dtype: DTypeLike, length: int | None = None) -> NDArray[Any]:
        if length is None:
            length = self._attachment(payload).size // np.dtype(dtype).itemsize
        if 0 < length <= SLICE:
            return self.slice(payload, dtype, length, 0)
        whole = np.empty(length, dtype)
        for start in range(0, length, SLICE):
            whole[start : start + SLICE] = self.slice(payload, dtype, length, start)
        return whole

    def arrays(self, payload: str, limit: int = limits.MAX_PAYLOAD_BYTES) -> Arrays:
        content = self._content(payload, limit)
        try:
            return safetensors.numpy.load(content)
        except safetensors.SafetensorError, KeyError, TypeError, ValueError:
            raise self.malformed(f"its {payload} is not a set of arrays") from None

    def attached[N: Frozen](self, payload: str, kind: type[N]) -> N:
        """A message that has other recipients than the body."""
        content = self._content(payload, limits.MAX_COMMIT_BYTES)
        with blaming(self._store, self.address.path):
            return kind.model_validate_json(content)

    def secret(self, payload: str) -> bytes:
        with blaming(self._store, self.address.path):
            return self._key(self._attachment(payload).audience)

    def discard(self, payload: str) -> None:
        """Deletes a payload of one's own."""
        attachment = self._attachment(payload)
        for index in range(len(attachment.chunks)):
            self._store.delete(self.address.chunk_path(payload, attachment.token, index))

    def malformed(self, problem: str) -> VerificationError:
        return VerificationError(
            f"The file {self._store.address}/{self.address.path} is malformed: {problem}."
        )

    def _attachment(self, payload: str) -> Attachment:
        if not self.has(payload):
            raise self.malformed(f"it lacks its {payload}")
        return self._commit.header.payloads[payload]

    def _content(self, payload: str, limit: int) -> bytes:
        attachment = self._attachment(payload)
        if attachment.size > limit:
            raise self.malformed(
                f"its {payload} has {attachment.size:,} bytes, over the limit of {limit:,}"
            )
        count = -(-attachment.size // envelope.CHUNK_BYTES)
        return b"".join(self._chunk(payload, index) for index in range(count))

    def _chunk(self, payload: str, index: int) -> memoryview:
        attachment = self._attachment(payload)
        if index >= len(attachment.chunks):
            raise self.malformed(f"its {payload} is shorter than it says")
        key = self.secret(payload)
        path = self.address.chunk_path(payload, attachment.token, index)
        with blaming(self._store, path):
            sealed = self._store.get(path, envelope.MAX_SEALED_CHUNK_BYTES)
            if sealed is None:
                raise BrokenEnvelopeError("is missing")
            if envelope.digest(sealed) != attachment.chunks[index]:
                raise BrokenEnvelopeError("was changed: its hash is not the signed one")
            context = self._commit.header.binding.context("payload", payload, index)
            return envelope.decrypt(key, context, sealed)

    def _key(self, audience: int) -> bytes:
        if audience not in self._keys:
            self._keys[audience] = self._commit.key(audience, *self._reader)
        return self._keys[audience]


class Letter[M: Frozen](Payloads):
    def __init__(
        self,
        store: Store,
        address: Address,
        commit: Verified,
        kind: type[M],
        reader: tuple[str, PrivateKey],
    ) -> None:
        super().__init__(store, address, commit, reader)
        with blaming(store, address.path):
            key = self._key(commit.header.audience)
            if (kind, key) not in commit.opened:
                plain = envelope.decrypt(key, commit.header.binding.context("body"), commit.body)
                commit.opened[kind, key] = body_of(kind).model_validate_json(bytes(plain))
        body: Body[M] = commit.opened[kind, key]
        self.message: M = body.message
        self.at = body.at
        self.seconds = body.seconds
