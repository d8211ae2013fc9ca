"""Where keys are kept: public ones in the federation file, private ones in files or a variable."""

import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from fedloom import files
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.exchange.keys import PrivateKey, PublicKey
from fedloom.names import listed, party_title, slug


def key_folder() -> Path:
    return Path(os.environ.get("FEDLOOM_KEY_DIR") or "~/.config/fedloom/keys").expanduser()


def key_file(party: str, folder: Path | None = None) -> Path:
    return (folder or key_folder()) / f"{slug(party)}.key"


def private_key(party: str, folder: Path | None = None) -> PrivateKey:
    """From `folder` if given, else from FEDLOOM_KEY, else from FEDLOOM_KEY_DIR."""
    origin, text = "FEDLOOM_KEY", os.environ.get("FEDLOOM_KEY")
    if folder is not None or not text:
        file = key_file(party, folder)
        origin, text = str(file), _read_private(party, file)
    try:
        return PrivateKey.parse(text)
    except ValueError as error:
        raise InputError(f"{origin} is not a private key: {error}.") from None


def matching_private_key(
    party: str, directory: Mapping[str, PublicKey], folder: Path | None = None
) -> PrivateKey:
    private = private_key(party, folder)
    if private.public != directory[party]:
        raise InputError(
            f"{party_title(party)} was given a private key that does not belong to its public key "
            "in the federation file."
        )
    return private


def make_key(party: str, folder: Path | None = None) -> PrivateKey:
    """Writes a new key unless there is one: replacing a key would lock its trainings away."""
    file = key_file(party, folder)
    if not file.exists():
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        files.create(file, f"{PrivateKey.generate().text()}\n".encode(), 0o600)
    return private_key(party, file.parent)


def lists_keys(federation: Federation) -> bool:
    return any(member.key for member in federation.members.values())


def public_keys(federation: Federation) -> Mapping[str, PublicKey]:
    return _parsed(tuple((name, member.key) for name, member in federation.members.items()))


@lru_cache(maxsize=1)  # the parties in one process share one directory
def _parsed(texts: tuple[tuple[str, str | None], ...]) -> Mapping[str, PublicKey]:
    if missing := [name for name, text in texts if not text]:
        raise InputError(
            f"The federation file has no public key for {listed(missing)}. "
            "Each party makes its own with `fedloom keygen NAME` and hands over the line it prints."
        )
    keys: dict[str, PublicKey] = {}
    for name, text in texts:
        try:
            keys[name] = PublicKey.parse(text or "")
        except ValueError as error:
            raise InputError(f"{party_title(name)} has an unusable public key: {error}.") from None
    if len(set(keys.values())) < len(keys):
        raise InputError(
            "Two parties list the same public key. Each needs its own. If a site also coordinates, "
            "say so with coordinator: {site: NAME}, and give the coordinator a key of its own."
        )
    return keys


def with_keys(federation: Federation, folder: Path) -> Federation:
    """The federation with a key for each party, made once and kept in `folder`."""
    members = {
        name: member.model_copy(update={"key": make_key(name, folder).public.text()})
        for name, member in federation.members.items()
    }
    (folder / ".gitignore").write_text("*\n")
    sites = {name: members.pop(name) for name in federation.sites}
    return federation.model_copy(update={"sites": sites, "made_keys": True, **members})


def _read_private(party: str, file: Path) -> str:
    try:
        if file.stat().st_mode & 0o077:
            raise InputError(f"Others can read the key file {file}. Run: chmod 600 {file}")
        return file.read_text(errors="replace")
    except OSError as error:
        raise InputError(
            f"{party_title(party)} has no private key: cannot read {file} ({error.strerror}). "
            "Set FEDLOOM_KEY or FEDLOOM_KEY_DIR."
        ) from None
