"""Bytes under paths, in a folder or a bucket."""

import time
from collections.abc import Callable
from typing import TypeVar

from obstore.exceptions import (
    AlreadyExistsError,
    BaseError,
    PermissionDeniedError,
    UnauthenticatedError,
)
from obstore.store import ObjectStore

from fedloom.errors import ExchangeError, VerificationError
from fedloom.exchange.folder import SyncedFolder
from fedloom.storage import first_line, is_url, open_bucket

T = TypeVar("T")
PAUSES = (0.2, 1.0, 5.0, 20.0)  # seconds before each retry
# obstore gives these no type of their own, and a refusal none when it is of a listing.
_LASTING = (
    *("No space left", "Permission denied", "Read-only file system"),
    *("NoSuchBucket", "401 Unauthorized", "403 Forbidden"),
)


def open_store(address: str) -> ObjectStore:
    return open_bucket(address) if is_url(address) else SyncedFolder(address, mkdir=True)


class Store:
    def __init__(self, address: str) -> None:
        self.address = address
        self._objects = self._try("open", "", lambda: open_store(address))

    def get(self, path: str, limit: int) -> memoryview | None:
        def fetch() -> memoryview | None:
            try:
                found = self._objects.get(path)
            except FileNotFoundError:
                return None
            if (size := found.meta["size"]) > limit:
                raise VerificationError(
                    f"{self.address}/{path} has {size:,} bytes, over the limit of {limit:,}."
                )
            return memoryview(found.bytes())

        return self._try("read", path, fetch)

    def exists(self, path: str) -> bool:
        def look() -> bool:
            try:
                self._objects.head(path)
            except FileNotFoundError:
                return False
            return True

        return self._try("read", path, look)

    def put(self, path: str, content: bytes) -> None:
        self._try("write", path, lambda: self._objects.put(path, content, use_multipart=False))

    def create(self, path: str, content: bytes) -> bool:
        """Writes only if nothing is there. Says whether `content` is what the path now holds."""

        def attempt() -> bool:
            try:
                self._objects.put(path, content, mode="create")
            except AlreadyExistsError:
                # It may be our own write, whose answer was lost before a retry.
                return self._objects.get(path).bytes().to_bytes() == content
            return True

        return self._try("write", path, attempt)

    def names(self, folder: str) -> list[str]:
        found = self._try("list", folder, lambda: self._objects.list(folder).collect())
        return sorted(entry["path"].removeprefix(f"{folder}/") for entry in found)

    def delete(self, path: str) -> None:
        def attempt() -> None:
            try:
                self._objects.delete(path)
            except FileNotFoundError:
                return

        self._try("delete", path, attempt)

    def _try(self, verb: str, path: str, action: Callable[[], T]) -> T:
        pauses = iter(PAUSES)
        while True:
            try:
                return action()
            except (BaseError, OSError) as error:
                pause = None if _lasts(error) else next(pauses, None)
                if pause is None:
                    raise ExchangeError(
                        f"Cannot {verb} {self.address}/{path}: {first_line(error)}"
                    ) from error
                time.sleep(pause)


def _lasts(error: Exception) -> bool:
    refusals = (PermissionDeniedError, UnauthenticatedError, NotADirectoryError, FileExistsError)
    return isinstance(error, refusals) or any(cause in str(error) for cause in _LASTING)
