"""The protocol, written once. Every runner and pipeline walks a plan made here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto

from fedloom.config.federation import Federation, ModeName
from fedloom.names import COORDINATOR

LOCAL = "local"  # the payload in which a site keeps its local layers, sealed to itself
STOP = -1  # what `next_round` answers when no round is left


class Actor(Enum):
    COORDINATOR = auto()
    FIRST_SITE = auto()
    EACH_SITE = auto()


class Step(StrEnum):
    """Its value names its module in `steps/`, its component, and its commits."""

    OPEN = auto()
    SHARE_KEY = auto()
    REGISTER = auto()
    ALIGN = auto()
    MATCH = auto()
    INDEX = auto()
    NEXT_ROUND = auto()  # comes before each round and after the last
    TRAIN = auto()
    WEIGH = auto()
    MASK = auto()
    ANSWER = auto()
    ROUTE = auto()
    AGGREGATE = auto()
    EVALUATE = auto()
    PUBLISH = auto()
    QUERY = auto()
    OFFER = auto()
    SCORE = auto()
    COLLECT = auto()

    @property
    def actor(self) -> Actor:
        if self is Step.SHARE_KEY:
            return Actor.FIRST_SITE
        return Actor.EACH_SITE if self in _BY_EACH_SITE else Actor.COORDINATOR

    def parties(self, federation: Federation) -> list[str]:
        if self.actor is Actor.COORDINATOR:
            return [COORDINATOR]
        sites = list(federation.sites)
        return sites[:1] if self.actor is Actor.FIRST_SITE else sites


AFTER_WEIGHTS = {Step.MASK: Step.AGGREGATE, Step.ANSWER: Step.ROUTE}  # each with what closes it
_SCORING = (Step.QUERY, Step.OFFER, Step.SCORE, Step.COLLECT)
_BY_EACH_SITE = {Step.REGISTER, Step.MATCH, Step.TRAIN, Step.EVALUATE, *AFTER_WEIGHTS, *_SCORING}


class Post(StrEnum):
    """The coordinator's commits that are not named after a step."""

    TURN = auto()
    RECORD = auto()
    VOID = auto()  # an attempt's secure sum could not be made


@dataclass(frozen=True)
class Plan:
    setup: tuple[Step, ...]  # once, as round 0; needs every site
    round: tuple[Step, ...]  # after each NEXT_ROUND that names a round; needs a quorum
    closing: tuple[Step, ...] = (Step.EVALUATE, Step.PUBLISH)  # after the one that says STOP
    scoring: tuple[Step, ...] = ()  # for each batch of new IDs, once the model is published

    @property
    def training(self) -> tuple[Step, ...]:
        return (*self.setup, Step.NEXT_ROUND, *self.round, *self.closing)

    def walk(self, take: Callable[[Step, int], int]) -> None:
        """Calls `take(step, round)` for each step in turn. For NEXT_ROUND, it answers the round."""
        for step in self.setup:
            take(step, 0)
        while (round := take(Step.NEXT_ROUND, 0)) != STOP:
            for step in self.round:
                take(step, round)
        for step in self.closing:
            take(step, 0)


_MATCHING = (Step.OPEN, Step.SHARE_KEY, Step.REGISTER, Step.MATCH, Step.INDEX)
_ROUTING = (Step.TRAIN, Step.WEIGH, Step.ROUTE)
PLANS: dict[ModeName, Plan] = {
    "horizontal": Plan(
        setup=(Step.OPEN, Step.REGISTER, Step.INDEX),
        round=(Step.TRAIN, Step.WEIGH, Step.AGGREGATE),
    ),
    "vertical": Plan(
        setup=(*_MATCHING, *_ROUTING),  # a round with scores of zero routes the labels
        round=(Step.TRAIN, Step.WEIGH, Step.ANSWER, Step.ROUTE),
        scoring=_SCORING,
    ),
    "hybrid": Plan(setup=_MATCHING, round=(*_ROUTING, Step.AGGREGATE)),
}
_SECURE_SETUP = (Step.OPEN, Step.SHARE_KEY, Step.REGISTER, Step.ALIGN, Step.MASK, Step.INDEX)
_SECURE_ROUND = (Step.TRAIN, Step.WEIGH, Step.MASK, Step.AGGREGATE)
SECURE_PLANS: dict[ModeName, Plan] = {
    "horizontal": Plan(_SECURE_SETUP, _SECURE_ROUND),
    "hybrid": Plan(
        setup=(*_SECURE_SETUP[:-1], Step.MATCH, Step.INDEX),
        round=(*_SECURE_ROUND, Step.ROUTE),  # once the list of sites is final
    ),
}
# Noise is added with the masks. Who holds an ID is settled before any row is counted.
_PRIVATE_PLAN = Plan((*_SECURE_SETUP[:3], Step.MATCH, *_SECURE_SETUP[3:]), _SECURE_ROUND)


def plan(federation: Federation) -> Plan:
    whole = (SECURE_PLANS if federation.sums_securely else PLANS)[federation.mode]
    whole = _PRIVATE_PLAN if federation.is_private else whole
    used = {Step.MATCH: federation.matches_privately, Step.ANSWER: federation.may_have_partners}
    return replace(
        whole,
        setup=tuple(step for step in whole.setup if used.get(step, True)),
        round=tuple(step for step in whole.round if used.get(step, True)),
    )
