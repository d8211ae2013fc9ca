"""Keys for a federation whose file lists none, and the Secrets that take them to a cluster."""

import os
from pathlib import Path

import yaml

from fedloom.config.federation import Federation
from fedloom.exchange import keyring
from fedloom.kubeflow import pods
from fedloom.names import slug

MANIFEST = "secrets.yaml"
_REPLACE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


def folder_in(parent: Path, federation: Federation) -> Path:
    return parent.absolute() / f"{slug(federation.name)}-keys"


def provide(federation: Federation, folder: Path) -> Federation:
    """The federation with its public keys. Missing ones are made once and kept in `folder`."""
    if keyring.lists_keys(federation):
        keyring.public_keys(federation)  # refuses a list that is incomplete
        return federation
    keyed = keyring.with_keys(federation, folder)
    secrets = [
        {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": pods.secret_name(federation, party)},
            "stringData": {"FEDLOOM_KEY": keyring.private_key(party, folder).text()},
        }
        for party in federation.members
    ]
    with os.fdopen(os.open(folder / MANIFEST, _REPLACE, 0o600), "w") as manifest:
        yaml.safe_dump_all(secrets, manifest, sort_keys=False)
    return keyed
