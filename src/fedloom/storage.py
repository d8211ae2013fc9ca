"""Opens a bucket by its address."""

from __future__ import annotations

import os
import re
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from fedloom.errors import InputError

if TYPE_CHECKING:
    from obstore.store import ObjectStore

# With none of these set, the S3 client would ask the cloud's metadata address unbidden.
_S3_IDENTITIES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
    "AWS_SKIP_SIGNATURE",
)


def is_url(address: str) -> bool:
    return "://" in address


def open_bucket(address: str, *, env_prefix: str = "") -> ObjectStore:
    """A store rooted at `address`. Variables `<env_prefix>AWS_*` override `AWS_*`."""
    from obstore.exceptions import BaseError
    from obstore.store import from_url

    options: dict[str, Any] = {
        "retry_config": {"max_retries": 3, "retry_timeout": timedelta(seconds=60)},
        "client_options": {"timeout": "10m"},
    }
    if address.startswith("s3://"):
        config = _s3_config(address, env_prefix)
        endpoint = config.get("aws_endpoint", "")
        options["client_options"]["allow_http"] = endpoint.startswith("http://")
        # Some servers allow a bulk delete only to those who may delete in all the bucket.
        options["config"] = {**config, "disable_bulk_delete": True}
    try:
        return from_url(address, **options)
    except (BaseError, ValueError) as error:
        raise InputError(f"Cannot use the address {address}: {first_line(error)}") from None


def first_line(error: Exception) -> str:
    """obstore appends the server's XML and a Rust debug dump to its messages."""
    return re.split(r"\n|: <\?xml", str(error), maxsplit=1)[0]


def _s3_config(address: str, env_prefix: str) -> dict[str, str]:
    own = {
        name.removeprefix(env_prefix): value
        for name, value in os.environ.items()
        if name.startswith(f"{env_prefix}AWS_") and value
    }
    settings = {**os.environ, **own}
    if not any(settings.get(name) for name in _S3_IDENTITIES):
        raise InputError(
            f"No credentials for {address}. Set {env_prefix}AWS_ACCESS_KEY_ID and "
            f"{env_prefix}AWS_SECRET_ACCESS_KEY, or AWS_METADATA_ENDPOINT for the machine's role."
        )
    names = {
        "AWS_ACCESS_KEY_ID": "aws_access_key_id",
        "AWS_SECRET_ACCESS_KEY": "aws_secret_access_key",
        "AWS_SESSION_TOKEN": "aws_session_token",
        "AWS_REGION": "aws_region",
        "AWS_ENDPOINT_URL": "aws_endpoint",
    }
    return {key: settings[name] for name, key in names.items() if settings.get(name)}
