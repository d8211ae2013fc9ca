"""Bytes under paths, in a folder or a bucket."""

import time
from collections.abc import Callable
from contextlib import suppress

from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

from fedloom import limits
from fedloom.errors import ExchangeError, VerificationError
from fedloom.exchange.bucket import Bucket
from fedloom.exchange.folder import Folder
from fedloom.storage import first_line, is_url

PAUSES = (0.2, 1.0, 5.0, 20.0)  # seconds before each retry
# obstore gives these no type of their own, and a refusal none when it is of a listing.
_LASTING = (
    *("No space left", "Permission denied", "Read-only file system"),
    *("NoSuchBucket", "401 Unauthorized", "403 Forbidden"),
)


def open_store(address: str) -> Bucket | Folder:
    """Both raise FileNotFoundError for a path that holds nothing."""
    return Bucket(address) if is_url(address) else Folder(address)


class Store:
    def __init__(self, address: str) -> None:
        self.address = address
        self._objects = self._try("open", "", lambda: open_store(address))

    def get(self, path: str, limit: int) -> memoryview | None:
        def check_size(size: int) -> None:
            if size > limit:
                raise VerificationError(
                    f"{self.address}/{path} has {size:,} bytes, over the limit of {limit:,}."
                )

        def fetch() -> memoryview | None:
            with suppress(FileNotFoundError):
                return self._objects.get(path, check_size)
            return None

        return self._try("read", path, fetch)

    def exists(self, path: str) -> bool:
        def look() -> bool:
            with suppress(FileNotFoundError):
                self._objects.head(path)
                return True
            return False

        return self._try("read", path, look)

    def put(self, path: str, content: bytes) -> None:
        """For a path that no reader knows yet."""
        self._try("write", path, lambda: self._objects.put(path, content))

    def create(self, path: str, content: bytes) -> bool:
        """Writes only if nothing is there. Says whether `content` is what the path now holds."""

        def attempt() -> bool:
            if self._objects.create(path, content):
                return True
            if (found := self.get(path, limits.MAX_COMMIT_BYTES)) is None:
                # S3's 409, which obstore reports as it does a lost race. Nobody has won yet.
                raise OSError("it conflicts with another write that does not end")
            return bytes(found) == content  # our own write, if its answer was lost

        return self._try("write", path, attempt)

    def names(self, folder: str) -> list[str]:
        return sorted(self._try("list", folder, lambda: self._objects.names(folder)))

    def delete(self, path: str) -> None:
        def attempt() -> None:
            with suppress(FileNotFoundError):
                self._objects.delete(path)

        self._try("delete", path, attempt)

    def _try[T](self, verb: str, path: str, action: Callable[[], T]) -> T:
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
    refusals = (
        PermissionDeniedError,
        UnauthenticatedError,
        NotADirectoryError,
        IsADirectoryError,
        FileExistsError,
    )
    return isinstance(error, refusals) or any(cause in str(error) for cause in _LASTING)
