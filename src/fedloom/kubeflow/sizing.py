"""How large a run grows in Argo, and how long Argo takes over it.

The constants are fitted to runs on KFP 2.17 with Argo 4.0: see docs/performance.md.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from fedloom import protocol
from fedloom.config import portable
from fedloom.config.federation import Federation
from fedloom.kubeflow import fingerprints, pods
from fedloom.kubeflow.stepwise import turns
from fedloom.names import COORDINATOR
from fedloom.protocol import Actor, Step

MAX_BYTES = 1_048_576  # of the one object in which Argo keeps a run's spec and all its pods
SAFE_BYTES = 950_000  # the rest is for the estimate's error and for a few retries
_FIXED_BYTES = 32_000
_TASK_BYTES = 2_400  # of the spec
_LOOP_BYTES = 16_000  # more for a stepwise run
_POD_BYTES = 1_150  # of the status, gzipped
_RESIDENT_BYTES = 1_000  # more for each party, whose task has the training's outputs
_TEXT_COPIES = 8  # of the federation's text that do not compress away
_HOP_SECONDS = 11.6  # a pod, or pods side by side: Argo looks at a run every 10 s
_LONGEST = 2**31 - 1


@dataclass(frozen=True)
class Estimate:
    pods: int
    bytes: int
    seconds: float  # in Argo and in starting pods; the training's own time comes on top

    @property
    def fits(self) -> bool:
        return self.bytes <= SAFE_BYTES


def stepwise(federation: Federation) -> Estimate:
    plan, rounds, loop = protocol.plan(federation), federation.rounds, turns(federation)

    def tasks(steps: Iterable[Step]) -> list[str]:
        return [party for step in steps for party in step.parties(federation)]

    # With `plan`, each site's `announce`, and the last step again for its outputs.
    once = [COORDINATOR, *federation.sites, *tasks([*plan.setup, *plan.closing, plan.closing[-1]])]
    each_round = tasks(plan.round)
    # A task is a driver and its own pod. The run, the loop, a turn and an `If` have a driver.
    count = 2 + 2 * len(once) + loop * 5 + rounds * 2 * len(each_round)
    stages = 3 + len(plan.setup) + len(plan.closing) + rounds * len(plan.round)
    declared = [*once, COORDINATOR, *each_round]
    size = _LOOP_BYTES + _bytes(federation, federation.members, declared, count)
    return Estimate(count, size, (2 + 2 * stages + 4 * loop) * _HOP_SECONDS)


def resident(federation: Federation, parties: Collection[str]) -> Estimate:
    count = 1 + 2 * (1 + len(parties))
    size = _bytes(federation, parties, [COORDINATOR, *parties], count)
    size += _RESIDENT_BYTES * len(parties)
    return Estimate(count, size, 5 * _HOP_SECONDS)


def task_limit(federation: Federation) -> int:
    """Seconds for a stepwise task, from its pod's start. It may try twice."""
    return _whole(federation.wait + 2 * federation.deadline + 600)


def run_limit(federation: Federation, estimate: Estimate) -> int:
    """Seconds after which a run has outlasted every wait and deadline that it may use up."""
    plan = protocol.plan(federation)

    def answers(steps: Iterable[Step]) -> int:
        return sum(step.actor is not Actor.COORDINATOR for step in steps)

    deadlines = federation.rounds * answers(plan.round) + answers(plan.closing)
    waits = len(plan.setup) * federation.wait + deadlines * federation.deadline
    return _whole(waits + 3 * estimate.seconds + 600)


def _whole(seconds: float) -> int:
    return min(math.ceil(seconds), _LONGEST)


def _bytes(federation: Federation, parties: Collection[str], tasks: list[str], count: int) -> int:
    if len(parties) > 1:  # a party that runs alone has whole keys
        federation = fingerprints.with_keys(
            federation, dict.fromkeys(federation.members, "x" * fingerprints.LENGTH)
        )
    text = len(portable.text(federation, parties).encode())
    own = {
        party: len(pods.settings(federation, party).model_dump_json(exclude_defaults=True))
        for party in set(tasks)
    }
    spec = sum(_TASK_BYTES + 2 * own[party] for party in tasks)
    return _FIXED_BYTES + spec + count * (_POD_BYTES + max(own.values()) // 2) + text * _TEXT_COPIES
