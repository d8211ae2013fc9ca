"""A pipeline carries a hash of each public key. The keys themselves pass through the exchange.

A key has 1.7 KB, and Argo would copy all of them a dozen times into a status of at most 1 MiB.
"""

import base64
import hashlib
import time
from collections.abc import Callable, Mapping

from fedloom import limits
from fedloom.config.federation import Federation
from fedloom.errors import FedloomError, InputError, VerificationError
from fedloom.exchange import keyring
from fedloom.exchange.address import prefix
from fedloom.exchange.keys import PublicKey
from fedloom.exchange.store import Store
from fedloom.names import COORDINATOR, listed, party_title

_MARK = "sha256:"
LENGTH = len(_MARK) + 43
_PAUSE = 1.0


def shortened(federation: Federation) -> Federation:
    keys = keyring.public_keys(federation)
    return with_keys(federation, {name: _fingerprint(key) for name, key in keys.items()})


def announce(federation: Federation, party: str, store: Store) -> None:
    """Puts the party's public key where the others look for it."""
    if expected := _fingerprints(federation).get(party):
        own = keyring.private_key(party).public
        if _fingerprint(own) != expected:
            raise InputError(
                f"{party_title(party)} has another private key in its Secret than the one that "
                "the pipeline was compiled for."
            )
        store.create(_path(party, expected), own.raw)


def restored(
    federation: Federation,
    store: Store,
    wait: float = 0,
    check: Callable[[list[str]], None] = lambda _: None,
) -> Federation:
    """With each key in place of its hash. While waiting, `check` is shown who is missing."""
    wanted, keys, end = _fingerprints(federation), {}, time.monotonic() + wait
    for party, fingerprint in wanted.items():
        path = _path(party, fingerprint)
        while (raw := store.get(path, limits.MAX_COMMIT_BYTES)) is None:
            if time.monotonic() >= end:
                missing = [p for p in wanted if not store.exists(_path(p, wanted[p]))]
                raise FedloomError(
                    f"Waited {wait:g} s in vain for the public key of {listed(missing)}, in "
                    f"{store.address}."
                )
            check([name for name in wanted if name not in keys])
            time.sleep(_PAUSE)
        key = PublicKey(bytes(raw))
        if _fingerprint(key) != fingerprint:
            raise VerificationError(f"{store.address}/{path} is not the key of '{party}'.")
        keys[party] = key.text()
    return with_keys(federation, keys)


def _fingerprint(key: PublicKey) -> str:
    return _MARK + base64.urlsafe_b64encode(hashlib.sha256(key.raw).digest()).decode().rstrip("=")


def _fingerprints(federation: Federation) -> dict[str, str]:
    keys = {name: member.key or "" for name, member in federation.members.items()}
    return {name: key for name, key in keys.items() if key.startswith(_MARK)}


def _path(party: str, fingerprint: str) -> str:
    return f"{prefix(party)}/keys/{fingerprint.removeprefix(_MARK)}"


def with_keys(federation: Federation, keys: Mapping[str, str]) -> Federation:
    members = {
        name: member.model_copy(update={"key": keys.get(name, member.key)})
        for name, member in federation.members.items()
    }
    return federation.model_copy(update={COORDINATOR: members.pop(COORDINATOR), "sites": members})
