"""The lines of a pod's log that `fedloom follow` reads. KFP's API gives no outputs."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from fedloom.frozen import Frozen
from fedloom.parties import attendance
from fedloom.parties.party import Party
from fedloom.runners import progress
from fedloom.summary import Summary

_MARK = "[fedloom] "
_LAST_WORDS = Path("/dev/termination-log")  # Argo keeps its first 4,096 bytes in the run's record


class Event(Frozen):
    progress: tuple[str, ...] = ()
    summary: Summary | None = None
    error: str = ""
    public: str = ""  # the error without cell values, for MLflow
    final: bool = False  # no later task can mend the error
    secondary: bool = False  # the error only follows from another party's

    def tell(self) -> None:
        print(self._line(), flush=True)
        if self.error and _LAST_WORDS.exists():  # a log may be out of reach, or gone
            texts = {"error": self.error, "public": self.public}
            cut = {key: text.encode()[:1500].decode(errors="ignore") for key, text in texts.items()}
            with suppress(OSError):
                _LAST_WORDS.write_text(self.model_copy(update=cut)._line(), encoding="utf-8")

    def _line(self) -> str:
        return f"{_MARK}{self.model_dump_json(exclude_unset=True)}"


def read(log: str) -> list[Event]:
    found = []
    for line in log.split("\n"):
        if _MARK in line:
            with suppress(ValidationError):  # the pod may be in the middle of the line
                found.append(Event.model_validate_json(line.partition(_MARK)[2]))
    return found


def tell_progress(party: Party) -> None:
    """After `next_round`."""
    record = progress.last_record(party)
    absent = record.absent.items() if record else ()
    left_out = [
        f"Round {party.turn().rounds_done}: {attendance.describe({site: why})}"
        for site, why in absent
    ]
    Event(progress=(*progress.setup_notes(party), *left_out, progress.standing(party))).tell()
