"""A commit that is being written: payloads first, and then the one message that makes it count."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from fedloom import limits
from fedloom.errors import InputError
from fedloom.exchange import envelope
from fedloom.exchange.address import Address
from fedloom.exchange.envelope import Attachment, Binding, Header
from fedloom.exchange.keys import PrivateKey, PublicKey
from fedloom.exchange.letter import SLICE, body_of
from fedloom.exchange.store import Store
from fedloom.frozen import Frozen

# Raises unless a message may go to its readers, and each payload to its own.
Admit = Callable[[Frozen, Collection[str], Mapping[str, Collection[str]]], None]


class Draft:
    def __init__(
        self,
        store: Store,
        address: Address,
        binding: Binding,
        private: PrivateKey,
        directory: Mapping[str, PublicKey],
        admit: Admit | None,
    ) -> None:
        self._store, self._address, self._binding = store, address, binding
        self._private, self._directory, self._admit = private, directory, admit
        self._audiences: dict[frozenset[str], tuple[int, bytes]] = {}
        self._wrapped: list[dict[str, str]] = []
        self._payloads: dict[str, Attachment] = {}
        self._started = time.monotonic()

    def attach_slices(self, name: str, to: Iterable[str], slices: Iterable[NDArray[Any]]) -> None:
        """Each slice but the last has SLICE values."""
        self._attach(name, to, (np.ascontiguousarray(part).data.cast("B") for part in slices))

    def attach_vector(self, name: str, to: Iterable[str], vector: NDArray[Any]) -> None:
        flat = vector.reshape(-1)
        self.attach_slices(name, to, (flat[at : at + SLICE] for at in range(0, len(flat), SLICE)))

    def attach_arrays(self, name: str, to: Iterable[str], arrays: Mapping[str, Any]) -> None:
        dense = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        self._attach_bytes(name, to, safetensors.numpy.save(dense))

    def attach_message(self, name: str, to: Iterable[str], message: Frozen) -> None:
        self._attach_bytes(name, to, message.model_dump_json().encode())

    def attach_secret(self, name: str, to: Iterable[str]) -> None:
        """A payload with no content. Its key, which only these readers have, is the secret."""
        self._attach(name, to, ())

    def commit(self, message: Frozen, to: Iterable[str]) -> bool:
        """False if another copy of the step was first. Then its result stands, and ours goes."""
        audience, key = self._audience([self._address.sender, *to])
        if self._admit:
            readers = {name: self._wrapped[p.audience] for name, p in self._payloads.items()}
            self._admit(message, self._wrapped[audience], readers)
        body = body_of(type(message))(
            at=time.time(), seconds=time.monotonic() - self._started, message=message
        )
        sealed = envelope.encrypt(
            key, self._binding.context("body"), body.model_dump_json().encode()
        )
        header = Header(
            binding=self._binding,
            audiences=tuple(self._wrapped),
            audience=audience,
            payloads=self._payloads,
        )
        commit = envelope.sign(header, sealed, self._private)
        if len(commit) > limits.MAX_COMMIT_BYTES:
            raise InputError(
                f"The message of step {self._address.step} has {len(commit):,} bytes, over the "
                f"limit of {limits.MAX_COMMIT_BYTES:,}."
            )
        if self._store.create(self._address.path, commit):
            return True
        for name, attachment in self._payloads.items():
            for index in range(len(attachment.chunks)):
                self._store.delete(self._address.chunk_path(name, attachment.token, index))
        return False

    def _attach_bytes(self, name: str, to: Iterable[str], content: bytes) -> None:
        view, step = memoryview(content), envelope.CHUNK_BYTES
        self._attach(name, to, (view[at : at + step] for at in range(0, len(view), step)))

    def _attach(self, name: str, to: Iterable[str], chunks: Iterable[memoryview]) -> None:
        audience, key = self._audience(to)
        token, size, hashes = os.urandom(12).hex(), 0, []
        for index, chunk in enumerate(chunks):
            sealed = envelope.encrypt(key, self._binding.context("payload", name, index), chunk)
            self._store.put(self._address.chunk_path(name, token, index), sealed)
            hashes.append(envelope.digest(sealed))
            size += len(chunk)
        self._payloads[name] = Attachment(
            audience=audience, token=token, size=size, chunks=tuple(hashes)
        )

    def _audience(self, readers: Iterable[str]) -> tuple[int, bytes]:
        group = frozenset(readers)
        if group not in self._audiences:
            keys = {name: self._directory[name] for name in sorted(group)}
            key, wrapped = envelope.new_audience(self._binding, keys)
            self._audiences[group] = len(self._wrapped), key
            self._wrapped.append(wrapped)
        return self._audiences[group]
