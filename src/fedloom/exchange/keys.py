"""A party's keys: Ed25519 to sign, and ML-KEM-768 with X25519 to receive."""

import base64
import hmac
import os
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric import ed25519, mlkem, x25519

_SUITE = hpke.Suite(hpke.KEM.MLKEM768_X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
_PUBLIC, _PUBLIC_BYTES = "fedloom-public-1:", 32 + 32 + 1184
_PRIVATE, _PRIVATE_BYTES = "fedloom-private-1:", 32 + 32 + 64
SIGNATURE_BYTES = 64


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(_decode(text, _PUBLIC, _PUBLIC_BYTES))

    def text(self) -> str:
        return _PUBLIC + base64.urlsafe_b64encode(self.raw).decode()

    def signed(self, content: bytes, signature: bytes) -> bool:
        try:
            ed25519.Ed25519PublicKey.from_public_bytes(self.raw[:32]).verify(signature, content)
        except InvalidSignature:
            return False
        return True

    def wrap(self, secret: bytes, context: bytes) -> bytes:
        return _SUITE.encrypt(secret, self._receiver, info=context)

    @cached_property
    def _receiver(self) -> hpke.MLKEM768X25519PublicKey:
        return hpke.MLKEM768X25519PublicKey(
            mlkem.MLKEM768PublicKey.from_public_bytes(self.raw[64:]),
            x25519.X25519PublicKey.from_public_bytes(self.raw[32:64]),
        )


@dataclass(frozen=True)
class PrivateKey:
    raw: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(os.urandom(_PRIVATE_BYTES))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(_decode(text, _PRIVATE, _PRIVATE_BYTES))

    def text(self) -> str:
        return _PRIVATE + base64.urlsafe_b64encode(self.raw).decode()

    @cached_property
    def public(self) -> PublicKey:
        halves = (self._signer, self._classical, self._lattice)
        return PublicKey(b"".join(half.public_key().public_bytes_raw() for half in halves))

    def sign(self, content: bytes) -> bytes:
        return self._signer.sign(content)

    def derive(self, *purpose: str | int) -> bytes:
        """32 bytes that only this key's holder can make, and others for each purpose."""
        return hmac.digest(self.raw, repr(("fedloom secret", *purpose)).encode(), "sha256")

    def unwrap(self, wrapped: bytes, context: bytes) -> bytes | None:
        try:
            return _SUITE.decrypt(wrapped, self._receiver, info=context)
        except InvalidTag, ValueError:
            return None

    @cached_property
    def _receiver(self) -> hpke.MLKEM768X25519PrivateKey:
        return hpke.MLKEM768X25519PrivateKey(self._lattice, self._classical)

    @cached_property
    def _signer(self) -> ed25519.Ed25519PrivateKey:
        return ed25519.Ed25519PrivateKey.from_private_bytes(self.raw[:32])

    @cached_property
    def _classical(self) -> x25519.X25519PrivateKey:
        return x25519.X25519PrivateKey.from_private_bytes(self.raw[32:64])

    @cached_property
    def _lattice(self) -> mlkem.MLKEM768PrivateKey:
        return mlkem.MLKEM768PrivateKey.from_seed_bytes(self.raw[64:])


def _decode(text: str, prefix: str, length: int) -> bytes:
    """Raises ValueError, which never quotes the text: it may be a private key."""
    joined = "".join(text.split())  # mail and editors break long lines
    if not joined.startswith(prefix):
        raise ValueError(f"it should start with {prefix}")
    try:
        raw = base64.urlsafe_b64decode(joined.removeprefix(prefix))
    except ValueError:
        raw = b""
    if len(raw) != length:
        raise ValueError("it is cut short or damaged")
    return raw
