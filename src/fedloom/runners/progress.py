"""Shows how far a training is: a bar on a terminal, and elsewhere a line per round."""

from collections.abc import Iterator
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console
from rich.text import Text

from fedloom.data.schema.comparison import giveaway_notes
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Record, Registration, SetupFindings
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.protocol import Post, Step
from fedloom.summary import headline


class Progress:
    def __init__(self, rounds: int, *, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, soft_wrap=True, force_jupyter=False)
        self._live = not quiet and self._console.is_terminal
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=10),
            progress.TimeElapsedColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            refresh_per_second=4,
            transient=True,
            disable=not self._live,
        )
        self._task = self._bar.add_task("setting up", total=rounds)
        self._said, self._took_turn = "", False

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._live:
            self._bar.stop()

    def say(self, text: str, done: int | None = None) -> None:
        self._bar.update(self._task, description=text, completed=done)
        if not self._live and text != self._said:
            self._console.print(Text(text))
        self._said = text

    def turn(self, party: Party) -> None:
        """After `next_round`."""
        for note in setup_notes(party):
            self._console.print(Text(note))
        self.say(standing(party, with_test=self._took_turn), party.turn().rounds_done)
        self._took_turn = True  # a round of an earlier run may have had another test set


def setup_notes(party: Party) -> Iterator[str]:
    """They are said once, before round 1."""
    if party.turn().number != 1 or party.federation.fold:
        return
    for site in party.sites if party.name == COORDINATOR else [party.name]:
        given = party.box.read(Address(site, Step.REGISTER), Registration).message
        yield from given.all_notes(warm=bool(party.index.start_from))
        yield from giveaway_notes(given.giveaways if party.name == site else ())
    if party.name == COORDINATOR:
        findings = party.index_letter.attached("survey", SetupFindings)
        yield from (*findings.notes, *giveaway_notes(findings.giveaways))


def standing(party: Party, *, with_test: bool = True) -> str:
    turn, record = party.turn(), last_record(party)
    rounds = party.federation.rounds
    text = "picking the best round" if turn.stop else f"round {turn.round} of {rounds}"
    if fold := party.federation.fold:
        return f"fold {fold} of {party.federation.folds}, {text}"
    if with_test and record and record.model and record.model.test:
        return f"{text}; test {headline(record.model.test)}"
    if record and record.validation and record.round > 1:
        return f"{text}; held-out {headline(record.validation)}"
    return text


def last_record(party: Party) -> Record | None:
    """Only the coordinator can read it."""
    if party.name != COORDINATOR or not (done := party.turn().rounds_done):
        return None
    return party.box.read(Address(COORDINATOR, Post.RECORD, done), Record).message
