"""An exchange in a folder. obstore would not sync what it writes, and so lose it in a power cut."""

import os
from collections.abc import Callable
from pathlib import Path

from fedloom import files


class Folder:
    def __init__(self, address: str) -> None:
        self._root = Path(address).absolute()
        self._root.mkdir(parents=True, exist_ok=True)

    def get(self, path: str, check_size: Callable[[int], None]) -> memoryview:
        with (self._root / path).open("rb", buffering=0) as stream:
            check_size(os.fstat(stream.fileno()).st_size)
            return memoryview(stream.readall())

    def head(self, path: str) -> None:
        (self._root / path).stat()

    def put(self, path: str, content: bytes) -> None:
        files.write_unseen(self._root / path, content)

    def create(self, path: str, content: bytes) -> bool:
        return files.create(self._root / path, content)

    def names(self, folder: str) -> list[str]:
        try:
            return [file.name for file in (self._root / folder).iterdir()]
        except FileNotFoundError:
            return []

    def delete(self, path: str) -> None:
        (self._root / path).unlink()
