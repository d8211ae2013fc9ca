"""An exchange in a folder. obstore reads it, but its own writes would not outlast a power cut."""

from pathlib import Path
from typing import Any

from obstore.exceptions import AlreadyExistsError
from obstore.store import LocalStore

from fedloom import files


class SyncedFolder(LocalStore):
    def put(self, path: str, file: Any, *, mode: Any = None, **_: Any) -> Any:
        target = Path(self.prefix or "", path)
        if mode != "create":
            files.write_unseen(target, file)  # a payload, which only its commit makes known
        elif not files.create(target, file):
            raise AlreadyExistsError(path)
