"""Turns the protocol table into KFP tasks."""

import importlib
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.parse import quote

from kfp import dsl
from kfp.dsl.pipeline_context import Pipeline

from fedloom import protocol
from fedloom.config import loading, portable
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.exchange import keyring
from fedloom.kubeflow import checks, fingerprints, keys, pods, sizing
from fedloom.kubeflow.stepwise import turns
from fedloom.kubeflow.tasks import LIVES
from fedloom.names import COORDINATOR
from fedloom.pipelines.party import announce, take_part
from fedloom.protocol import STOP, Actor, Step

log = logging.getLogger("fedloom")
Runner = Literal["stepwise", "resident"]
Tasks = list[dsl.PipelineTask]
_INSTEAD = {
    "stepwise": "Lower rounds, or use --runner resident, which has one pod per party.",
    "resident": "Run the parties with `fedloom site` and `fedloom coordinate`.",
}


def train(
    file: str | os.PathLike[str],
    *,
    data: Mapping[str, Any] | None = None,
    training_id: Any = "",
    runner: Runner | None = None,
    after: Sequence[dsl.PipelineTask] = (),
    **settings: Any,
) -> dsl.PipelineTask:
    """Adds a federated training to the pipeline that is being defined.

    Args:
        file: The federation file. If it lists no keys, they are made in a folder beside it.
        data: A `Dataset` output for each site whose `data` it replaces.
        training_id: Text or a pipeline parameter. The same id resumes; empty means the run's id.
        runner: "stepwise" has a task per step and site, "resident" one per party. The default is
            stepwise if the run fits in Argo.
        after: Tasks that must finish before the training starts.
        settings: Keys that go over the file's, such as `rounds=5`.

    Returns:
        The last task, with the outputs `model`, `model_uri`, `summary`, `metrics`, `report`,
        `weights` and `trust`.
    """
    if Pipeline.get_default_pipeline() is None:
        raise InputError("Call fedloom.pipelines.train inside a function with @dsl.pipeline.")
    federation = loading.load(file, settings)
    deployment = Deployment.of(federation, runner, data=data)
    parent = Path(federation.folder)
    made = None if keyring.lists_keys(federation) else keys.folder_in(parent, federation)
    return deployment.with_keys(parent).add_tasks(training_id, after, made)


@dataclass(frozen=True)
class Deployment:
    """Which parties a pipeline runs, and how."""

    federation: Federation
    runner: Runner
    parties: tuple[str, ...]
    data: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        federation: Federation,
        runner: Runner | None,
        *,
        party: str | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> Deployment:
        if runner not in (None, *get_args(Runner)):
            raise InputError(f"The runner is stepwise or resident, not '{runner}'.")
        if federation.folds:
            if runner == "stepwise":
                raise InputError("folds needs --runner resident: each fold is a further training.")
            runner = "resident"
        if party is not None:
            runner = runner or "resident"
            _check_single(federation, runner, party)
        for site, table in (data or {}).items():
            if not isinstance(table, dsl.pipeline_channel.PipelineArtifactChannel):
                raise InputError(
                    f"data['{site}'] must be a task's Dataset output. Paths go in the file."
                )
        federation = federation.with_data(dict.fromkeys(data or {}))
        federation = federation.for_runner(resident=runner == "resident")
        parties = tuple(federation.members) if party is None else (party,)
        checks.check_parties(federation, parties, fed=data or {})
        made = cls(federation, runner or "stepwise", parties, data or {})
        if runner is None and not made.estimate.fits:
            log.warning("%s It runs resident, with one pod per party.", made._too_large())
            made = replace(made, runner="resident")
        if not made.estimate.fits:
            instead = _INSTEAD[made.runner]
            raise InputError(f"{made._too_large()} {instead}")
        return made

    @cached_property
    def estimate(self) -> sizing.Estimate:
        if self.runner == "stepwise":
            return sizing.stepwise(self.federation)
        return sizing.resident(self.federation, self.parties)

    @property
    def time_limit(self) -> int:
        return sizing.run_limit(self.federation, self.estimate)

    @property
    def tracked_as(self) -> Federation:
        env = pods.settings(self.federation, COORDINATOR).env
        return portable.tracked_as(self.federation, env)

    def _too_large(self) -> str:
        return (
            f"A {self.runner} run of {len(self.federation.sites)} sites and "
            f"{self.federation.rounds} rounds would take about {self.estimate.bytes:,} bytes in "
            f"Argo, where {sizing.SAFE_BYTES:,} are safe."
        )

    def with_keys(self, parent: Path) -> Deployment:
        keyed = keys.provide(self.federation, keys.folder_in(parent, self.federation))
        return replace(self, federation=keyed)

    def add_tasks(
        self, training_id: Any, after: Sequence[dsl.PipelineTask], key_folder: Path | None = None
    ) -> dsl.PipelineTask:
        # A party that runs alone keeps the whole keys: the others may not be pods, and post none.
        alone = len(self.parties) == 1
        keyed = self.federation if alone else fingerprints.shortened(self.federation)
        plan = _component("plan")(
            federation=portable.text(keyed, self.parties),
            training_id=training_id,
            run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER,
            # Escaped as in a URL: KFP fills in {{...}}, and kfp.local replaces "python3".
            key_folder=quote(str(key_folder or "")).replace("python3", "python%33"),
        )
        pods.place(
            plan.after(*after), pods.settings(self.federation, self.parties[0]), self._task_limit
        )
        add = self._stepwise if self.runner == "stepwise" else self._resident
        return add(plan.outputs["training"])

    def _stepwise(self, training: Any) -> dsl.PipelineTask:
        def phase(steps: Sequence[Step], before: Tasks, round: Any = 0) -> Tasks:
            for step in steps:
                before = self._step(step, before, training=training, round=round)
                if step.actor is not Actor.COORDINATOR and steps is not plan.setup:
                    self._retry(before)
            return before

        plan = protocol.plan(self.federation)
        announced = [
            self._task(announce, site, [], training=training, site=site)
            for site in self.federation.sites
        ]
        ready = phase(plan.setup, announced)
        # A failed turn fails the loop, and with it all that follows. So the loop also closes the
        # training, and its last step is taken again after it, for the outputs.
        [outputs] = phase(plan.closing[-1:], [])
        # Turns come in no promised order, so each asks the exchange what is due.
        with dsl.ParallelFor(list(range(turns(self.federation))), parallelism=1, name="rounds"):
            [due] = self._step(Step.NEXT_ROUND, ready, training=training)
            with dsl.If(due.output > 0, name="round"):
                phase(plan.round, [], due.output)
            with dsl.If(due.output == STOP, name="closing"):
                phase(plan.closing, [])
        return outputs.after(due)

    def _resident(self, training: Any) -> dsl.PipelineTask:
        # No party starts before all data is there, lest it use up its `wait`.
        producers = [table.task for table in self.data.values() if table.task]
        tasks = [
            self._task(take_part, name, producers, training=training, party=name)
            for name in self.parties
        ]
        self._retry(tasks)
        return tasks[0]

    def _retry(self, tasks: Tasks) -> None:
        """Whether a killed container is retried is the backend's choice: stock KFP does not."""
        for task in tasks:
            task.set_retry(LIVES, backoff_max_duration=f"{self.time_limit}s")

    @property
    def _task_limit(self) -> int:
        return self.time_limit if self.runner == "resident" else sizing.task_limit(self.federation)

    def _step(self, step: Step, before: Tasks, **offered: Any) -> Tasks:
        return [
            self._task(_component(step), name, before, site=name, **offered)
            for name in step.parties(self.federation)
        ]

    def _task(self, component: Any, name: str, before: Tasks, **offered: Any) -> dsl.PipelineTask:
        if name in self.data:
            offered["data"] = self.data[name]
        wanted = component.component_spec.inputs
        task = component(**{key: offered[key] for key in offered if key in wanted}).after(*before)
        if "site" in wanted or "party" in wanted:
            task.set_display_name(f"{component.name} {name}")
        pods.equip(task, self.federation, name, self._task_limit)
        return task


def _component(name: str) -> Any:
    return getattr(importlib.import_module(f"fedloom.components.{name}.component"), name)


def _check_single(federation: Federation, runner: Runner, party: str) -> None:
    if runner != "resident":
        raise InputError("--party needs --runner resident.")
    federation.member(party)
    keyring.public_keys(federation)  # keys made here would be unknown to the other parties
