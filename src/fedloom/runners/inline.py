"""All parties in the calling process, one after the other, with no MLflow.

It runs the same steps over the same envelopes as every runner, and suits a debugger or a study
of many small trainings. It has no deadline, and it seeds the process's random generators.
"""

from collections.abc import Callable
from pathlib import Path

from fedloom import protocol
from fedloom.config.federation import Federation
from fedloom.names import COORDINATOR
from fedloom.parties.party import Party
from fedloom.results import delivery
from fedloom.runners.folder import EmbeddedRun, opened
from fedloom.steps.perform import perform
from fedloom.summary import Summary

Perform = Callable[[str, Party, int], int]


def train(federation: Federation, folder: Path, act: Perform = perform) -> Summary:
    """`act` runs each party's part of each step, and so can watch it."""
    with opened(federation.for_runner(resident=False), Path(folder)) as run:
        *_, coordinator = (walk(training, act) for training in run.trainings())
        run.save_own_copies()
        summary = delivery.summary_of(coordinator, coordinator.turn().round)
        delivery.save_summary(summary, run.folder)
        return summary


def walk(run: EmbeddedRun, act: Perform = perform) -> Party:
    """From the first step to the last. Returns the coordinator."""
    parties = {name: run.party(name) for name in run.federation.members}

    def take(step: protocol.Step, round: int) -> int:
        answers = [act(step, parties[name], round) for name in step.parties(run.federation)]
        return answers[0]

    protocol.plan(run.federation).walk(take)
    return parties[COORDINATOR]
