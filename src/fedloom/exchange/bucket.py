"""An exchange in a bucket."""

from collections.abc import Callable

from obstore.exceptions import AlreadyExistsError

from fedloom.storage import open_bucket


class Bucket:
    def __init__(self, address: str) -> None:
        self._objects = open_bucket(address, env_prefix="EXCHANGE_")

    def get(self, path: str, check_size: Callable[[int], None]) -> memoryview:
        found = self._objects.get(path)
        check_size(found.meta["size"])
        return memoryview(found.bytes())

    def head(self, path: str) -> None:
        self._objects.head(path)

    def put(self, path: str, content: bytes) -> None:
        self._objects.put(path, content, use_multipart=False)

    def create(self, path: str, content: bytes) -> bool:
        try:
            self._objects.put(path, content, mode="create")
        except AlreadyExistsError:
            return False
        return True

    def names(self, folder: str) -> list[str]:
        found = self._objects.list(folder).collect()
        return [entry["path"].removeprefix(f"{folder}/") for entry in found]

    def delete(self, path: str) -> None:
        self._objects.delete(path)
