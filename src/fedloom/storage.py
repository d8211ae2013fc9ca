"""Opens a bucket by its address, with one whole set of credentials."""

import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from fedloom.errors import InputError

if TYPE_CHECKING:
    from obstore.store import ObjectStore

# With none of these complete, the S3 client would ask the cloud's metadata address unbidden.
_S3_IDENTITIES = (
    {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"},
    {"AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"},
    {"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"},
    {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"},
    {"AWS_METADATA_ENDPOINT"},
    {"AWS_SKIP_SIGNATURE"},
)
_S3_ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
_environment_lock = threading.Lock()


def is_url(address: str) -> bool:
    return "://" in address


def open_bucket(address: str, *, env_prefix: str) -> ObjectStore:
    """A store rooted at `address`. S3 gets `<env_prefix>AWS_*` or, without those, `AWS_*`."""
    from obstore.exceptions import BaseError
    from obstore.store import from_url

    options: dict[str, Any] = {
        "retry_config": {"max_retries": 3, "retry_timeout": timedelta(seconds=60)},
        "client_options": {"timeout": "10m"},
    }
    variables = _aws_variables()
    if address.startswith("s3://"):
        variables = _s3_variables(address, env_prefix)
        options["client_options"]["allow_http"] = _endpoint(variables).startswith("http://")
        # Some servers allow a bulk delete only to those who may delete in all the bucket.
        options["config"] = {"disable_bulk_delete": True}
    try:
        with _showing_only(variables):
            return from_url(address, **options)
    except (BaseError, ValueError) as error:
        raise InputError(f"Cannot use the address {address}: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    """obstore appends the server's XML and a Rust debug dump to its messages."""
    return re.split(r"\n|: <\?xml", str(error), maxsplit=1)[0]


def _s3_variables(address: str, prefix: str) -> dict[str, str]:
    own, plain = _aws_variables(prefix), _aws_variables()
    # A region is no credential: it may go with a role, or with keys for AWS itself.
    if own.keys() <= {"AWS_REGION"}:
        own = plain | own
    elif not _endpoint(own):
        if _endpoint(plain):
            raise InputError(
                f"It is unclear which server has {address}: AWS_ENDPOINT_URL does not apply to "
                f"{prefix}AWS_*. Set {prefix}AWS_ENDPOINT_URL too."
            )
        own = {name: value for name, value in plain.items() if name.endswith("_REGION")} | own
    if not any(identity <= own.keys() for identity in _S3_IDENTITIES):
        raise InputError(
            f"No credentials for {address}. Set {prefix}AWS_ACCESS_KEY_ID and "
            f"{prefix}AWS_SECRET_ACCESS_KEY, or {prefix}AWS_METADATA_ENDPOINT for the machine's "
            f"role. Plain AWS_* count only while no {prefix}AWS_* is set."
        )
    return own


def _aws_variables(prefix: str = "") -> dict[str, str]:
    return {
        name.removeprefix(prefix): value
        for name, value in os.environ.items()
        if name.startswith(f"{prefix}AWS_") and value
    }


def _endpoint(variables: dict[str, str]) -> str:
    return next((variables[name] for name in _S3_ENDPOINTS if name in variables), "")


@contextmanager
def _showing_only(variables: dict[str, str]) -> Iterator[None]:
    """obstore adds every AWS_* of the process to what it is given, such as another key's token.

    os.environ is left alone, so MLflow's threads still see their own variables meanwhile.
    """
    with _environment_lock:
        usual = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        _swap(usual, variables)
        try:
            yield
        finally:
            _swap(variables, usual)


def _swap(old: dict[str, str], new: dict[str, str]) -> None:
    for name in old.keys() - new.keys():
        os.unsetenv(name)
    for name, value in new.items() - old.items():
        os.putenv(name, value)
