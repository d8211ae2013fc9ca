"""The protocol, written once. Every runner and pipeline walks this table."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from fedloom.config.federation import Federation, Mode
from fedloom.names import COORDINATOR

STOP = -1  # what `next_round` answers when no round is left


class Actor(Enum):
    COORDINATOR = auto()
    FIRST_SITE = auto()
    EACH_SITE = auto()


class Phase(Enum):
    SETUP = auto()  # once, as round 0; needs every site
    ROUND = auto()  # after each `next_round` that names a round; needs a quorum
    CLOSING = auto()  # after the `next_round` that says STOP; needs a quorum


_ALL: tuple[Mode, ...] = ("horizontal", "vertical", "hybrid")
_WITH_IDS: tuple[Mode, ...] = ("vertical", "hybrid")


@dataclass(frozen=True)
class Step:
    name: str
    actor: Actor
    phase: Phase
    modes: tuple[Mode, ...] = _ALL

    def parties(self, federation: Federation) -> list[str]:
        if self.actor is Actor.COORDINATOR:
            return [COORDINATOR]
        sites = list(federation.sites)
        return sites[:1] if self.actor is Actor.FIRST_SITE else sites


# It comes before each round and after the last, and so stands between the phases.
NEXT_ROUND = Step("next_round", Actor.COORDINATOR, Phase.ROUND)

TABLE = (
    Step("open", Actor.COORDINATOR, Phase.SETUP),
    Step("share_key", Actor.FIRST_SITE, Phase.SETUP, _WITH_IDS),
    Step("register", Actor.EACH_SITE, Phase.SETUP),
    Step("index", Actor.COORDINATOR, Phase.SETUP),
    # A round with scores of zero, whose routed gradients are the labels.
    Step("train", Actor.EACH_SITE, Phase.SETUP, ("vertical",)),
    Step("weigh", Actor.COORDINATOR, Phase.SETUP, ("vertical",)),
    Step("route", Actor.COORDINATOR, Phase.SETUP, ("vertical",)),
    Step("train", Actor.EACH_SITE, Phase.ROUND),
    Step("weigh", Actor.COORDINATOR, Phase.ROUND),
    Step("route", Actor.COORDINATOR, Phase.ROUND, _WITH_IDS),
    Step("aggregate", Actor.COORDINATOR, Phase.ROUND, ("horizontal", "hybrid")),
    Step("evaluate", Actor.EACH_SITE, Phase.CLOSING),
    Step("publish", Actor.COORDINATOR, Phase.CLOSING),
)


def steps(mode: Mode, phase: Phase) -> list[Step]:
    return [step for step in TABLE if step.phase is phase and mode in step.modes]


def walk(mode: Mode, take: Callable[[Step, int], int]) -> None:
    """Calls `take(step, round)` for each step in turn. For NEXT_ROUND, it answers the round."""
    for step in steps(mode, Phase.SETUP):
        take(step, 0)
    while (round := take(NEXT_ROUND, 0)) != STOP:
        for step in steps(mode, Phase.ROUND):
            take(step, round)
    for step in steps(mode, Phase.CLOSING):
        take(step, 0)
