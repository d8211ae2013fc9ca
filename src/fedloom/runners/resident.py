"""One party as a process of its own, which runs its steps as their inputs appear."""

import functools
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fedloom import threads
from fedloom.config.federation import Federation
from fedloom.errors import FedloomError
from fedloom.exchange.address import Address
from fedloom.exchange.messages import Evaluation, Failure
from fedloom.names import COORDINATOR
from fedloom.parties import rounds
from fedloom.parties.attendance import note_address
from fedloom.parties.party import Party, join
from fedloom.protocol import AFTER_WEIGHTS, STOP, Actor, Post, Step
from fedloom.results import delivery
from fedloom.results.tracked import UnregisteredError
from fedloom.runners import folder
from fedloom.runners.background import BackgroundTracking
from fedloom.runners.progress import Progress
from fedloom.runners.waiting import Gone, Waiter, leave_notice, nobody
from fedloom.steps.perform import give_up, perform
from fedloom.summary import Summary

_BACK = "back"  # a commit by which a site that missed a round asks to be waited for
_TIME_TO_RETURN = 1.0  # seconds in each round, for that commit


@dataclass(frozen=True)
class Surroundings:
    """What a party has when it runs in a pod."""

    origin: Mapping[str, str] = field(default_factory=dict)
    gone: Gone = nobody
    on_turn: Callable[[Party], None] = lambda party: None
    excuse: str = ""  # with which a site sits out every round


def take_part(
    federation: Federation,
    name: str,
    training_id: str,
    out: Path,
    around: Surroundings | None = None,
    *,
    quiet: bool = False,
) -> Summary:
    """Plays `name` to the end of the training, from wherever the exchange says that it stands."""
    federation = federation.for_runner(resident=True)
    around = around or Surroundings()
    threads.use(federation.threads)
    member = functools.partial(join, federation, name, training_id, out=out, origin=around.origin)
    party = member()
    folder.require_free(out, federation.name, training_id, name)
    folder.mark(out, party, own_keys=False, exchange=federation.locate(federation.exchange or ""))
    trainings = [*party.folds(), party]
    current = trainings[0]
    try:
        with folder.in_use(out), Progress(federation.rounds, quiet=quiet) as progress:
            if name != COORDINATOR:
                for current in trainings:
                    round = _Site(current, progress, around).train()
                return delivery.save_at_site(party, round, out)
            with BackgroundTracking(member()) as tracking:
                for current in trainings:
                    _Coordinator(current, progress, around, tracking).train()
                return tracking.finish()
    except UnregisteredError:
        raise
    except Exception as error:
        leave_notice(current, error)
        raise


class _Coordinator:
    def __init__(
        self, party: Party, progress: Progress, around: Surroundings, tracking: BackgroundTracking
    ) -> None:
        self.party, self.progress, self.around, self.tracking = party, progress, around, tracking
        self.waiter = Waiter(party, progress, around.gone)
        self.silent: dict[str, int] = {}  # the round from which each could show itself

    def train(self) -> None:
        self.party.plan.walk(self.take)

    def take(self, step: Step, round: int) -> int:
        if step.actor is Actor.COORDINATOR:
            round = perform(step, self.party, round)
            if step is Step.NEXT_ROUND:
                self.tracking.nudge()
                self.progress.turn(self.party)
                self.around.on_turn(self.party)
        elif not round and step in self.party.plan.setup:
            self.waiter.for_commits(step, 0, step.parties(self.party.federation))
        else:
            self.await_answers(step)
        return round

    def await_answers(self, step: Step) -> None:
        """Until the deadline. The next step then counts who has come."""
        party, turn = self.party, self.party.turn()
        closing = AFTER_WEIGHTS.get(step, turn.closing_step)
        if party.box.has(turn.place(COORDINATOR, closing)):
            return

        def answered(site: str) -> bool:
            places = (turn.place(site, step), note_address(site, step, turn))
            return any(map(party.box.has, places))

        def are_lost(missing: list[str]) -> bool:
            """Whether only the dead are missing. For a quorum, the silent get their time."""
            gone = self.around.gone(missing)
            if missing[0] not in gone and missing[0] not in self.silent:
                return False
            awaited = [site for site in missing if site not in gone and not answered(site)]
            can_spare = len(gone) + len(awaited) <= len(party.sites) - party.federation.needed
            may_go_on = can_spare and time.monotonic() - began >= _TIME_TO_RETURN
            return not awaited or (may_go_on and all(map(self.is_silent, awaited)))

        began, what = time.monotonic(), f"step {step} of round {turn.round}"
        missing = self.waiter.missing_after(
            party.federation.deadline, what, rounds.awaited(party, turn, step), answered, are_lost
        )
        # A site that is lost after `weigh` has trained in this round.
        self.silent |= dict.fromkeys(missing, turn.round + (step in AFTER_WEIGHTS))

    def is_silent(self, site: str) -> bool:
        """A site that has missed a deadline is not waited for again until it shows itself."""
        if site in self.silent:
            signs = (self.party.box.rounds(site, kind) for kind in (Step.TRAIN, _BACK))
            if any(round >= self.silent[site] for sign in signs for round in sign):
                del self.silent[site]
        return site in self.silent


class _Site:
    def __init__(self, party: Party, progress: Progress, around: Surroundings) -> None:
        self.party, self.progress, self.around = party, progress, around
        self.waiter = Waiter(party, progress)
        self.last_turn = 0
        # The coordinator may spend a whole deadline on another site.
        self.patience = party.federation.wait + party.federation.deadline

    def train(self) -> int:
        """Returns the round after which the model was published."""
        while True:
            self.party.plan.walk(self.take)
            round = self.party.turn().round
            if self.is_published():
                return round

    def take(self, step: Step, round: int) -> int:
        party = self.party
        if step is Step.NEXT_ROUND:
            return self.next_turn()
        in_setup = not round and step in party.plan.setup
        if step is Step.MATCH:
            self.waiter.for_commits(Step.REGISTER, 0, party.sites)
        if party.name not in step.parties(party.federation):
            if in_setup:
                self.waiter.for_commits(step, 0, step.parties(party.federation))
                party.check_job()
        elif step in AFTER_WEIGHTS and round and not self.is_called():
            return round
        elif not self.around.excuse:
            perform(step, party, round)
        elif not in_setup:
            give_up(step, party, round, self.around.excuse)
        elif not party.has_done(step):
            raise FedloomError(f"Set-up needs site '{party.name}', but {self.around.excuse}.")
        return round

    def next_turn(self) -> int:
        self.waiter.require(self.patience, "the next round", [COORDINATOR], self.has_news)
        turn = self.party.turn()
        self.last_turn = turn.number
        box, done = self.party.box, turn.rounds_done
        if done and not box.has(Address(self.party.name, Step.TRAIN, done)):
            box.draft(_BACK, turn.round).commit(Failure(reason="it is back"), [COORDINATOR])
        self.progress.turn(self.party)
        self.around.on_turn(self.party)
        return STOP if turn.stop else turn.round

    def is_called(self) -> bool:
        """Waits for the round's weights. False if the coordinator has gone on already."""
        box, weights = self.party.box, self.party.turn().place(COORDINATOR, Step.WEIGH)

        def arrived(sender: str) -> bool:
            return box.has(weights) or self.has_news(sender)

        self.waiter.require(self.patience, "the round's weights", [COORDINATOR], arrived)
        return not self.has_news(COORDINATOR)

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
