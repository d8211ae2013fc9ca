"""One party as a process of its own, which runs its steps as their inputs appear."""

import functools
from collections.abc import Mapping
from pathlib import Path

from fedloom import threads
from fedloom.config.federation import Federation
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Evaluation
from fedloom.names import COORDINATOR
from fedloom.parties.attendance import note_address
from fedloom.parties.party import Party, join
from fedloom.protocol import STOP, Actor, Post, Step
from fedloom.results import delivery
from fedloom.results.tracked import UnregisteredError
from fedloom.runners import folder
from fedloom.runners.background import BackgroundTracking
from fedloom.runners.progress import Progress
from fedloom.runners.waiting import Waiter, leave_notice
from fedloom.steps.perform import perform
from fedloom.summary import Summary


def take_part(
    federation: Federation,
    name: str,
    training_id: str,
    out: Path,
    *,
    origin: Mapping[str, str] | None = None,
    quiet: bool = False,
) -> Summary:
    """Plays `name` to the end of the training, from wherever the exchange says that it stands."""
    federation = federation.for_runner(resident=True)
    threads.use(federation.threads)
    member = functools.partial(join, federation, name, training_id, out=out, origin=origin)
    party = member()
    folder.require_free(out, federation.name, training_id, name)
    folder.mark(out, party, own_keys=False, exchange=federation.locate(federation.exchange or ""))
    try:
        with Progress(federation.rounds, quiet=quiet) as progress:
            if name != COORDINATOR:
                return _Site(party, progress).train(out)
            with BackgroundTracking(member()) as tracking:
                _Coordinator(party, progress, tracking).train()
                return tracking.finish()
    except UnregisteredError:
        raise
    except Exception as error:
        leave_notice(party, error)
        raise


class _Coordinator:
    def __init__(self, party: Party, progress: Progress, tracking: BackgroundTracking) -> None:
        self.party, self.progress, self.tracking = party, progress, tracking
        self.waiter = Waiter(party, progress)

    def train(self) -> None:
        self.party.plan.walk(self.take)

    def take(self, step: Step, round: int) -> int:
        if step.actor is Actor.COORDINATOR:
            round = perform(step, self.party, round)
            if step is Step.NEXT_ROUND:
                self.tracking.nudge()
                self.progress.turn(self.party)
        elif not round and step in self.party.plan.setup:
            self.waiter.for_commits(step, 0, step.parties(self.party.federation))
        else:
            self.await_answers(step)
        return round

    def await_answers(self, step: Step) -> None:
        """Until the deadline. The next step then counts who has come."""
        party, turn = self.party, self.party.turn()
        if party.box.has(Address(COORDINATOR, turn.closing_step, turn.round)):
            return

        def answered(site: str) -> bool:
            places = (Address(site, step, turn.round), note_address(site, step, turn))
            return any(map(party.box.has, places))

        what = f"step {step} of round {turn.round}"
        self.waiter.missing_after(party.federation.deadline, what, party.sites, answered)


class _Site:
    def __init__(self, party: Party, progress: Progress) -> None:
        self.party, self.progress = party, progress
        self.waiter = Waiter(party, progress)
        self.last_turn = 0
        # The coordinator may spend a whole deadline on another site.
        self.patience = party.federation.wait + party.federation.deadline

    def train(self, out: Path) -> Summary:
        while True:
            self.party.plan.walk(self.take)
            round = self.party.turn().round
            if self.is_published():
                delivery.save_model(self.party, round, out)
                summary = delivery.summary_of(self.party, round)
                delivery.save_summary(summary, out)
                return summary

    def take(self, step: Step, round: int) -> int:
        party = self.party
        if step is Step.NEXT_ROUND:
            return self.next_turn()
        if party.name in step.parties(party.federation):
            perform(step, party, round)
        elif not round and step in self.party.plan.setup:
            self.waiter.for_commits(step, 0, step.parties(party.federation))
            party.check_job()
        return round

    def next_turn(self) -> int:
        self.waiter.require(self.patience, "the next round", [COORDINATOR], self.has_news)
        turn = self.party.turn()
        self.last_turn = turn.number
        self.progress.turn(self.party)
        return STOP if turn.stop else turn.round

    def has_news(self, sender: str) -> bool:
        return self.party.box.has(Address(sender, Post.TURN, self.last_turn + 1))

    def is_published(self) -> bool:
        """False if the coordinator goes on instead, with another attempt or with more rounds."""
        turn, box = self.party.turn(), self.party.box
        if turn.number != self.last_turn:
            return False
        # A site that was given more rounds since it last saw this stop is here to go on.
        own = box.find(Address(self.party.name, Step.EVALUATE, turn.round), Evaluation)
        goes_on = own and own.message.rounds < self.party.federation.rounds and not turn.early

        def arrived(sender: str) -> bool:
            published = Address(sender, Step.PUBLISH, turn.round)
            return self.has_news(sender) or (not goes_on and box.has(published))

        what = "more rounds" if goes_on else "the published model"
        self.waiter.require(self.patience, what, [COORDINATOR], arrived)
        return not self.has_news(COORDINATOR)
