"""Replaces a local file so that a reader, or a crash, sees the old one or the new one."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(file: Path) -> Iterator[BinaryIO]:
    """The new file keeps the permissions of the old."""
    if file.exists() and not file.is_file():  # a pipe or a device cannot be replaced
        with file.open("wb") as stream:
            yield stream
        return
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".draft-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as stream:
            if file.exists():
                draft.chmod(file.stat().st_mode)
            yield stream
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def write_text(file: Path, text: str) -> None:
    with replacing(file) as stream:
        stream.write(text.encode())
