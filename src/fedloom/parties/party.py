"""One party in one training: all that a step is given."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import Any

from fedloom import protocol
from fedloom.config import job as jobs
from fedloom.config.blocks import KEYED, OPT_OUT
from fedloom.config.federation import Federation
from fedloom.data.schema import Features
from fedloom.errors import ChangedError, FedloomError, InputError
from fedloom.exchange import keyring
from fedloom.exchange.address import Address
from fedloom.exchange.history import INDEX
from fedloom.exchange.letter import Letter
from fedloom.exchange.mailbox import OPENING, Mailbox
from fedloom.exchange.messages import Index, Layout, Opening, StartingPart, Turn
from fedloom.exchange.store import Store
from fedloom.frozen import Frozen
from fedloom.names import COORDINATOR, party_title, payload_for, segment
from fedloom.privacy.gate import Gate
from fedloom.protocol import Post

SETUP = Turn(number=0, round=0)


@dataclass
class Role:
    """A name in a federation: all that is needed where no message is read."""

    name: str
    federation: Federation


@dataclass
class Party(Role):
    box: Mailbox
    out: Path | None = None
    origin: Mapping[str, str] = field(default_factory=dict)
    known_job: jobs.Settings | None = None
    own_keys: bool = False  # they were made for this training, by one who holds all the data
    has_disk: bool = True  # its key is in a file, beside which it can keep others
    short_lived: bool = False  # its process ends with the step, as a pod's does
    _remembered: dict[object, Any] = field(default_factory=dict)
    _turn: Turn | None = None

    def forget(self, *functions: Callable[[Party], object]) -> None:
        for function in functions:
            self._remembered.pop(function, None)

    @property
    def sites(self) -> list[str]:
        return list(self.federation.sites)

    @property
    def plan(self) -> protocol.Plan:
        return protocol.plan(self.federation)

    @cached_property
    def job(self) -> jobs.Settings:
        return self.known_job or jobs.job(self.federation)

    @cached_property
    def opening(self) -> Opening:
        return self.box.read(OPENING, Opening).message

    @cached_property
    def index_letter(self) -> Letter[Index]:
        return self.box.read(INDEX, Index)

    @property
    def index(self) -> Index:
        return self.index_letter.message

    @property
    def features(self) -> Features:
        if self.index.features is None:
            raise FedloomError("A vertical training has no shared columns.")
        return self.index.features

    @property
    def layout(self) -> Layout:
        if self.index.layout is None:
            raise FedloomError("A vertical training has no global model.")
        return self.index.layout

    @property
    def classes(self) -> int:
        """0 for regression."""
        return len(self.index.target.classes)

    def folds(self) -> list[Party]:
        """This party in each of the trainings that cross-validate this one."""
        parties = []
        for federation in self.federation.of_folds():
            training = fold_id(self.box.training, federation)
            box = self.box.of_training(Store(exchange_address(federation, training)), training)
            parties.append(Party(self.name, federation, box, known_job=self.job))
        return parties

    def starting_part(self, site: str) -> StartingPart | None:
        payload, letter = payload_for(site, "start"), self.index_letter
        return letter.attached(payload, StartingPart) if letter.has(payload) else None

    def has_done(self, step: str, round: int = 0) -> bool:
        return self.box.verified(Address(self.name, step, round)) is not None

    def from_coordinator[M: Frozen](self, step: str, round: int, kind: type[M]) -> Letter[M]:
        return self.box.read(Address(COORDINATOR, step, round), kind)

    def check_job(self) -> None:
        """A party runs only the job in its own copy of the file."""
        if differences := jobs.differences(self.opening.job, self.job):
            advice = "Make the settings match, or start a new training."
            older = [
                f"To go on without {what}, add the line {line}."
                for key, what, line in (
                    (jobs.SECURE, "secure aggregation", OPT_OUT),
                    (jobs.MATCHING, "private ID matching", KEYED),
                )
                if key in self.job and key not in self.opening.job
            ]
            if older:
                again = "Or start a new training, with start_from: this one's run folder."
                advice = " ".join([*older, again])
            if differences[0].startswith(jobs.PLANNED_ROUNDS) and len(differences) == 1:
                advice = (
                    "Its privacy budget is shared among those rounds, and none is left for others. "
                    "A new training, with start_from, would spend epsilon again."
                )
            raise ChangedError(
                f"{party_title(self.name)} has another job than the one that training "
                f"'{self.box.training}' was opened with: {'; '.join(differences)}. {advice}"
            )

    def adopting_job(self) -> Party:
        """For reading a training: takes from it what its runner or its release decided."""
        if self.box.has(OPENING):
            job = self.opening.job
            privacy = {
                "secure_aggregation": jobs.SECURE in job,
                "matching": job.get(jobs.MATCHING, "keyed"),
                "epsilon": float(job[jobs.EPSILON]) if jobs.EPSILON in job else None,
            }
            adopted: dict[str, Any] = {
                "privacy": self.federation.privacy.model_copy(update=privacy)
            }
            if not self.federation.has_global_model:
                adopted["share_models"] = job.get("share_models") == "true"
                adopted["share_labels"] = job.get("share_labels") == "true"
            self.federation = self.federation.model_copy(update=adopted)
        return self

    def turn(self) -> Turn:
        """The coordinator's latest word."""
        turn = self._turn
        if turn is None:
            last = max(self.box.rounds(COORDINATOR, Post.TURN), default=0)
            turn = self.from_coordinator(Post.TURN, last, Turn).message if last else SETUP
        while newer := self.box.find(Address(COORDINATOR, Post.TURN, turn.number + 1), Turn):
            turn = newer.message
        self._turn = turn
        return turn


def remembered[T](make: Callable[[Party], T]) -> Callable[[Party], T]:
    """Saves a long-lived party from doing the same work again. No result depends on it."""

    @wraps(make)
    def recall(party: Party) -> T:
        if recall not in party._remembered:
            party._remembered[recall] = make(party)
        value: T = party._remembered[recall]
        return value

    return recall


def join(
    federation: Federation,
    name: str,
    training_id: str,
    *,
    key_folder: Path | None = None,
    out: Path | None = None,
    origin: Mapping[str, str] | None = None,
    job: jobs.Settings | None = None,
) -> Party:
    federation.member(name)
    address = exchange_address(federation, training_id)
    directory = keyring.public_keys(federation)
    private = keyring.matching_private_key(name, directory, key_folder)
    gate = None if name == COORDINATOR else Gate(federation, name)
    box = Mailbox(Store(address), training_id, name, private, directory, gate)
    has_disk = key_folder is not None or not os.environ.get("FEDLOOM_KEY")
    return Party(name, federation, box, out, origin or {}, job, has_disk=has_disk)


def fold_id(training_id: str, federation: Federation) -> str:
    return f"{training_id}.fold-{federation.fold}"


def exchange_address(federation: Federation, training_id: str) -> str:
    if federation.exchange is None:
        raise InputError("The federation file needs exchange: a folder or bucket that all reach.")
    if not training_id.strip():
        raise InputError("The training id is empty.")
    root = federation.locate(federation.exchange).rstrip("/")
    return f"{root}/{segment(federation.name)}/{segment(training_id)}"
