"""The fixed place of every commit, and the names of its payloads."""

from dataclasses import dataclass
from typing import NamedTuple

from fedloom.names import COORDINATOR, slug


def prefix(party: str) -> str:
    """The only part of a training's folder that `party` writes to or deletes from."""
    return COORDINATOR if party == COORDINATOR else f"sites/{slug(party)}"


@dataclass(frozen=True)
class Address:
    sender: str
    step: str
    round: int = 0
    attempt: int = 0
    batch: str = ""  # of a joint scoring

    @property
    def folder(self) -> str:
        return f"{prefix(self.sender)}/commits/{self.step}"

    @property
    def path(self) -> str:
        attempt = f".{self.attempt}" if self.attempt else ""
        batch = f".{slug(self.batch)}" if self.batch else ""
        return f"{self.folder}/{self.round:06}{attempt}{batch}"

    def chunk_path(self, payload: str, token: str, index: int) -> str:
        return f"{prefix(self.sender)}/payloads/{self.step}.{self.round}.{payload}.{token}.{index}"


class PayloadName(NamedTuple):
    step: str
    round: int
    payload: str


def parse_chunk_name(name: str) -> PayloadName | None:
    match name.split("."):
        case [step, number, payload, _, _] if number.isdecimal():
            return PayloadName(step, int(number), payload)
    return None
