"""A run folder: a party's results, and enough to find its training again.

An embedded run also keeps its exchange there, and the keys that it made.
"""

import fcntl
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fedloom import files
from fedloom.config import job as jobs
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.exchange import keyring
from fedloom.exchange.history import History
from fedloom.models.card import RUN_MARKER, SITES
from fedloom.names import COORDINATOR
from fedloom.parties.marker import Marker, party_of, read_marker
from fedloom.parties.party import Party, fold_id, join
from fedloom.protocol import Post, Step
from fedloom.results import delivery

_RESULTS = ("model", "summary.json", "report.html", SITES)
_LOCK = ".lock"


@dataclass(frozen=True)
class EmbeddedRun:
    """An embedded training: all that a process needs to act as any of its parties."""

    federation: Federation
    folder: Path
    training_id: str
    key_folder: Path
    job: jobs.Settings

    def party(self, name: str) -> Party:
        party = join(
            self.federation,
            name,
            self.training_id,
            key_folder=self.key_folder,
            out=self.folder if name == COORDINATOR and not self.federation.fold else None,
            job=self.job,
        )
        party.own_keys = self.key_folder == self.folder / "keys"
        return party

    def trainings(self) -> Iterator[EmbeddedRun]:
        """Those of its folds, and then itself."""
        for fold in self.federation.of_folds():
            run = replace(self, federation=fold, training_id=fold_id(self.training_id, fold))
            _take_up(run.party(COORDINATOR))
            yield run
        yield self

    def save_own_copies(self) -> None:
        """After `publish`, what each site would save for itself."""
        for name in self.federation.sites if self.federation.has_site_copies else ():
            site = self.party(name)
            delivery.save_own_copy(site, site.turn().round, self.folder)


@contextmanager
def opened(federation: Federation, folder: Path) -> Iterator[EmbeddedRun]:
    """Starts an embedded training in `folder`, or takes up the one that is there."""
    folder, job = folder.absolute(), jobs.job(federation)
    with _locked(folder):
        marker = read_marker(folder)
        training_id = marker.training_id if marker else folder.name or "local"
        require_free(folder, federation.name, training_id, COORDINATOR)
        own_keys = not keyring.lists_keys(federation)
        key_folder = folder / "keys" if own_keys else keyring.key_folder()
        if own_keys:
            federation = keyring.with_keys(federation, key_folder)
        federation = federation.model_copy(update={"exchange": str(folder / "exchange")})
        run = EmbeddedRun(federation, folder, training_id, key_folder, job)
        coordinator = run.party(COORDINATOR)
        _take_up(coordinator)
        mark(folder, coordinator, own_keys=own_keys, exchange="exchange")
        yield run


def require_free(folder: Path, name: str, training_id: str, party: str) -> None:
    """A training never overwrites another's results, or anything else."""
    marker = read_marker(folder)
    taken = [result for result in _RESULTS if (folder / result).exists()]
    if marker is None:
        if taken:
            raise InputError(f"{folder} holds a {taken[0]} of other origin. Choose another folder.")
        return
    theirs = (marker.federation.get("name"), marker.training_id, marker.party)
    if theirs != (name, training_id, party) and (taken or (folder / "exchange").exists()):
        raise InputError(
            f"{folder} belongs to training '{theirs[1]}' of '{theirs[0]}', as party "
            f"'{theirs[2]}'. Choose another folder."
        )


def mark(folder: Path, party: Party, *, own_keys: bool, exchange: str) -> None:
    federation = party.federation
    kept = {"name", "mode", "task", "id", "precision", "keep_models", "mlflow"}
    settings = federation.model_dump(include=kept, exclude_none=True) | {
        "exchange": exchange,
        "coordinator": {"key": federation.coordinator.key},
        "sites": {name: _marked(federation, name) for name in federation.sites},
    }
    marker = Marker(
        training_id=party.box.training, party=party.name, own_keys=own_keys, federation=settings
    )
    files.write_text(folder / RUN_MARKER, json.dumps(marker.model_dump(), indent=1))


def _marked(federation: Federation, name: str) -> dict[str, str | None]:
    site = federation.site(name)
    return {"key": site.key} | ({"ledger": federation.locate(site.ledger)} if site.ledger else {})


def history_of(folder: Path) -> History:
    """Of the training whose coordinator has its results in `folder`."""
    history = History.read(party_of(folder).box)
    if history is None:
        raise InputError(f"The training in {folder} has not finished its set-up.")
    return history


def rounds_done(folder: Path) -> int:
    if read_marker(folder) is None:
        return 0
    return max(party_of(folder).box.rounds(COORDINATOR, Post.RECORD), default=0)


def _take_up(coordinator: Party) -> None:
    # Under `privacy.epsilon`, a second set-up would spend the budget again.
    begun = [
        Post.TURN,
        Post.RECORD,
        Step.PUBLISH,
        *[Step.ALIGN] * coordinator.federation.is_private,
    ]
    if any(coordinator.box.rounds(COORDINATOR, step) for step in begun):
        coordinator.check_job()
    else:  # set-up failed on some bad input, and what replaced it is to be read afresh
        shutil.rmtree(coordinator.box.store.address)


def is_in_use(folder: Path) -> bool:
    """Whether a process trains in it right now."""
    with (folder / _LOCK).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@contextmanager
def in_use(folder: Path) -> Iterator[None]:
    """For a resident party, of which a second copy may run."""
    with (folder / _LOCK).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        yield


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / _LOCK).open("w")
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another run is training in {folder} right now.") from None
        yield
