"""The format of a commit and of its payloads. Takes bytes, returns trusted values, does no I/O.

    commit = "FEDLOOM" | version | header length | header (JSON) | encrypted body | signature

The signature covers all that comes before it. The header holds the hash of each chunk of each
payload, so it vouches for those too. Anyone with the sender's public key can verify a commit;
only a recipient can read it.
"""

import base64
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any
from weakref import WeakValueDictionary

import numpy as np
from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from pydantic import Field, ValidationError

from fedloom import limits
from fedloom.exchange.keys import SIGNATURE_BYTES, PrivateKey, PublicKey
from fedloom.frozen import Frozen

MAGIC = b"FEDLOOM"
VERSION = 2  # format 1 is a part of it: each field that was added has a default
CHUNK_BYTES = 16 * 2**20
MAX_SEALED_CHUNK_BYTES = CHUNK_BYTES + 2**16
_HEADER_AT = len(MAGIC) + 1 + 4


class BrokenEnvelopeError(Exception):
    """Its text ends the sentence "The file ..."."""


class Binding(Frozen):
    """Where a commit belongs. Anywhere else it is refused."""

    training: str
    opening: str  # the hash of the `open` commit, which holds the job and a nonce
    sender: str
    step: str
    round: int
    attempt: int
    batch: str

    def context(self, *details: str | int) -> bytes:
        fields = [self.model_dump_json(), *map(str, details)]
        return MAGIC + hashlib.sha256("\n".join(fields).encode()).digest()


class Attachment(Frozen):
    audience: int = Field(ge=0)
    token: str = Field(pattern=r"^[0-9a-f]{24}$")  # makes the names of its chunks fresh
    size: int = Field(ge=0, le=limits.MAX_PAYLOAD_BYTES)
    chunks: tuple[Annotated[str, Field(max_length=64)], ...]  # their hashes


class Header(Frozen):
    binding: Binding
    audiences: tuple[dict[str, str], ...]  # each is one key, wrapped for each of its readers
    audience: int = Field(ge=0)  # of the body
    payloads: dict[Annotated[str, Field(pattern=r"^[a-z0-9_-]{1,100}$")], Attachment]


@dataclass(frozen=True)
class Verified:
    header: Header
    body: memoryview
    digest: str
    content: bytes = field(repr=False)
    # The body as parsed, by its type and by the key that a reader must first unwrap.
    opened: dict[tuple[type, bytes], Any] = field(default_factory=dict, repr=False)

    def key(self, audience: int, reader: str, private: PrivateKey) -> bytes:
        try:
            wrapped = base64.b64decode(self.header.audiences[audience][reader])
        except LookupError, ValueError:
            raise BrokenEnvelopeError(f"is not addressed to '{reader}'") from None
        key = private.unwrap(wrapped, self.header.binding.context("key", reader))
        if key is None or len(key) != 32:
            raise BrokenEnvelopeError(f"was sealed to another key than that of '{reader}'")
        return key


def new_audience(
    binding: Binding, readers: Mapping[str, PublicKey]
) -> tuple[bytes, dict[str, str]]:
    key = os.urandom(32)
    return key, {
        name: base64.b64encode(public.wrap(key, binding.context("key", name))).decode()
        for name, public in readers.items()
    }


def encrypt(key: bytes, context: bytes, content: bytes | memoryview) -> bytes:
    cipher = Cobblestone256Encryptor(key, context)
    return cipher.update(content) + cipher.finalize()


def decrypt(key: bytes, context: bytes, sealed: bytes | memoryview) -> memoryview:
    """Returns writable, aligned memory, so that an array can lie on it without a copy."""
    cipher = Cobblestone256Decryptor(key, context)
    content = np.empty(len(sealed), np.uint8).data
    try:
        length = cipher.update_into(sealed, content)
        tail = cipher.finalize()  # without this, a stream that was cut decrypts with no error
    except InvalidTag, ValueError:
        raise BrokenEnvelopeError("does not decrypt") from None
    content[length : length + len(tail)] = tail
    return content[: length + len(tail)]


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()


def sign(header: Header, body: bytes, private: PrivateKey) -> bytes:
    encoded = header.model_dump_json().encode()
    signed = b"".join([MAGIC, bytes([VERSION]), len(encoded).to_bytes(4, "big"), encoded, body])
    return signed + private.sign(signed)


# A commit to n sites holds n keys. Parties in one process share it while any of them holds it.
_held: WeakValueDictionary[tuple[Binding, PublicKey], Verified] = WeakValueDictionary()


def verify(commit: bytes, expected: Binding, sender: PublicKey) -> Verified:
    known = _held.get((expected, sender))
    if known is None or known.content != commit:
        known = _held[expected, sender] = _checked(commit, expected, sender)
    return known


def _checked(commit: bytes, expected: Binding, sender: PublicKey) -> Verified:
    if not commit.startswith(MAGIC) or len(commit) < _HEADER_AT + SIGNATURE_BYTES:
        raise BrokenEnvelopeError("is not a fedloom message")
    if not 1 <= (version := commit[len(MAGIC)]) <= VERSION:
        raise BrokenEnvelopeError(f"has format {version}, and this fedloom reads up to {VERSION}")
    signed, signature = commit[:-SIGNATURE_BYTES], commit[-SIGNATURE_BYTES:]
    if not sender.signed(signed, signature):
        raise BrokenEnvelopeError(f"was changed, or is not signed by '{expected.sender}'")
    body_at = _HEADER_AT + int.from_bytes(signed[_HEADER_AT - 4 : _HEADER_AT], "big")
    try:
        header = Header.model_validate_json(signed[_HEADER_AT:body_at])
    except ValidationError:
        raise BrokenEnvelopeError("has a malformed header") from None
    for (name, found), (_, wanted) in zip(header.binding, expected, strict=True):
        if found != wanted:
            raise BrokenEnvelopeError(f"is a replay: its {name} is {found!r}, not {wanted!r}")
    return Verified(header, memoryview(commit)[body_at:-SIGNATURE_BYTES], digest(commit), commit)
