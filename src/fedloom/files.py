"""Local writes that are whole or absent, to a reader and after a power cut.

A file system saves names and deletions within seconds, but contents much later. So contents are
synced before they get their name.
"""

import errno
import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fedloom.errors import FedloomError


@contextmanager
def replacing(file: Path) -> Iterator[BinaryIO]:
    """The new file keeps the permissions of the old."""
    if file.exists() and not file.is_file():  # a pipe or a device cannot be replaced
        with file.open("wb") as stream:
            yield stream
        return
    file = file.resolve()
    with _draft_of(file) as draft:
        with _writing(draft) as stream:
            if file.exists():
                draft.chmod(file.stat().st_mode)
            yield stream
        draft.replace(file)


@contextmanager
def saving_results(folder: Path) -> Iterator[None]:
    """Turns a full disk into one line, whichever library met it."""
    try:
        yield
    except Exception as error:
        cause = re.search("No space left on device|Disk quota exceeded", str(error))
        if cause is None or isinstance(error, FedloomError):
            raise
        raise FedloomError(
            f"The results cannot be written to {folder}: {cause[0]}. The training is kept: make "
            "room, and the same command finishes it."
        ) from None


def write_text(file: Path, text: str) -> None:
    with replacing(file) as stream:
        stream.write(text.encode())


def create(file: Path, content: bytes, permissions: int = 0o666) -> bool:
    """Writes only if nothing is there, and says whether it did."""
    with _draft_of(file) as draft:
        with _writing(draft, permissions) as stream:
            stream.write(content)
        try:
            os.link(draft, file)
        except FileExistsError:
            return False
    return True


def write_unseen(file: Path, content: bytes) -> None:
    """For a new file that nobody looks for until this returns. Its sync also saves its name."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with _writing(file) as stream:
        stream.write(content)


def sync_tree(folder: Path, like: Path | None = None) -> None:
    """With `like`, only what was copied into the folder from there."""
    like = like or folder
    for path in (*like.rglob("*"), like):
        _sync(folder / path.relative_to(like))


@contextmanager
def _draft_of(file: Path) -> Iterator[Path]:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".draft-{secrets.token_hex(8)}")
    try:
        yield draft
    finally:
        draft.unlink(missing_ok=True)
    _sync(file.parent)


@contextmanager
def _writing(file: Path, permissions: int = 0o666) -> Iterator[BinaryIO]:
    with open(file, "wb", opener=lambda path, flags: os.open(path, flags, permissions)) as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some network file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
