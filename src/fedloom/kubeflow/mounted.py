"""Puts a pod's Secret and private CAs to use. Off a cluster their folders do not exist."""

import os
import ssl
import tempfile
from pathlib import Path

from fedloom.config.kubernetes import CA_FOLDER, ENV_DISGUISE, SECRET_FOLDER


def use_all() -> None:
    use_secret(Path(SECRET_FOLDER))
    trust_cas(Path(CA_FOLDER))


def use_secret(folder: Path) -> None:
    """Each key of the Secret becomes a variable of this process, over `kubernetes.env`."""
    for name in [name for name in os.environ if name.startswith(ENV_DISGUISE)]:
        os.environ[name.removeprefix(ENV_DISGUISE)] = os.environ.pop(name)
    for file in _files(folder):
        if file.name.isidentifier():
            # A Secret made from a file ends in that file's line break.
            os.environ[file.name] = os.fsdecode(file.read_bytes().rstrip(b"\r\n"))


def trust_cas(folder: Path) -> None:
    """Adds to the public CAs, for each of these variables replaces a client's list."""
    if not (files := _files(folder)):
        return
    if public := ssl.get_default_verify_paths().cafile:
        files.append(Path(public))
    with tempfile.NamedTemporaryFile(suffix=".pem", delete=False) as bundle:
        bundle.write(b"\n".join(file.read_bytes() for file in files))
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"):
        os.environ[variable] = bundle.name


def _files(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.glob("*")))
