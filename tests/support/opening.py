"""Opens all in an exchange that one party's key can open, whatever the product would read."""

from pathlib import Path

from fedloom.exchange import envelope, keyring
from fedloom.exchange.address import Address


def everything(party, key_folder=None):
    """Plain bytes by (sender, step, round, part), where the part is "body" or a payload."""
    root, private = Path(party.box.store.address), keyring.private_key(party.name, key_folder)
    opened = {}
    for sender in party.federation.members:
        for file in root.glob(f"{Address(sender, '*').folder}/*"):
            address = _address(sender, file)
            commit = party.box.verified(address)
            header, binding = commit.header, commit.header.binding
            parts = {"body": (header.audience, [(binding.context("body"), commit.body)])}
            for name, payload in header.payloads.items():
                chunks = [
                    root / address.chunk_path(name, payload.token, n)
                    for n in range(len(payload.chunks))
                ]
                sealed = [
                    (binding.context("payload", name, n), chunk.read_bytes())
                    for n, chunk in enumerate(chunks)
                    if chunk.exists()
                ]
                parts[name] = payload.audience, sealed
            for name, (audience, sealed) in parts.items():
                if key := _any_key(commit, audience, private):
                    plain = b"".join(envelope.decrypt(key, *chunk) for chunk in sealed)
                    opened[sender, address.step, address.round, name] = plain
    return opened


def _address(sender, file):
    number, _, rest = file.name.partition(".")
    attempt, batch = (int(rest), "") if rest.isdecimal() else (0, rest)
    return Address(sender, file.parent.name, int(number), attempt, batch)


def _any_key(commit, audience, private):
    """Tries the private key on every wrapped key, also those meant for others."""
    for reader in commit.header.audiences[audience]:
        try:
            return commit.key(audience, reader, private)
        except envelope.BrokenEnvelopeError:
            continue
    return None
