"""`run.json`, by which a run folder's party and training are found again."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError

from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.frozen import Frozen
from fedloom.models.card import FORMAT, RUN_MARKER
from fedloom.parties.party import Party, join


class Marker(Frozen):
    format: int = Field(FORMAT, ge=1, le=FORMAT)
    training_id: str
    party: str
    own_keys: bool  # they are in the folder, under keys/
    federation: dict[str, Any]  # only what it takes to read the exchange and reach MLflow


def read_marker(folder: Path) -> Marker | None:
    try:
        return Marker.model_validate_json((folder / RUN_MARKER).read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return None
    except ValidationError:
        raise InputError(f"{folder / RUN_MARKER} is damaged, or is from a later fedloom.") from None


def party_of(folder: Path) -> Party:
    """The party whose results these are, for reading only. Of several runs, the newest counts."""
    folder = Path(folder).absolute()
    if read_marker(folder) is None and (markers := list(folder.glob(f"*/{RUN_MARKER}"))):
        folder = max(markers, key=lambda file: file.stat().st_mtime_ns).parent
    marker = read_marker(folder)
    if marker is None:
        raise InputError(f"There is no training in {folder}.")
    federation = loading.validate(
        {**marker.federation, "folder": str(folder)}, str(folder / RUN_MARKER)
    )
    key_folder = folder / "keys" if marker.own_keys else None
    party = join(federation, marker.party, marker.training_id, key_folder=key_folder, out=folder)
    return party.adopting_job()
