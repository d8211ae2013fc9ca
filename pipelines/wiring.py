"""Turns the protocol table into KFP tasks."""

import importlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from kfp import dsl
from kfp.dsl.pipeline_context import Pipeline

from fedloom import protocol
from fedloom.config import loading, portable
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.exchange import keyring
from fedloom.kubeflow import checks, keys, pods
from fedloom.pipelines.party import take_part
from fedloom.protocol import Step

Runner = Literal["stepwise", "resident"]
Tasks = list[dsl.PipelineTask]


def train(
    file: str | os.PathLike[str],
    *,
    data: Mapping[str, Any] | None = None,
    training_id: Any = "",
    runner: Runner = "stepwise",
    after: Sequence[dsl.PipelineTask] = (),
    **settings: Any,
) -> dsl.PipelineTask:
    """Adds a federated training to the pipeline that is being defined.

    Args:
        file: The federation file. If it lists no keys, they are made in a folder beside it.
        data: A `Dataset` output for each site whose `data` it replaces.
        training_id: Text or a pipeline parameter. The same id resumes; empty means the run's id.
        runner: "stepwise" has a task per step and site, "resident" one per party.
        after: Tasks that must finish before the training starts.
        settings: Keys that go over the file's, such as `rounds=5`.

    Returns:
        The last task, with the outputs `model`, `model_uri`, `summary`, `metrics` and `report`.
    """
    if Pipeline.get_default_pipeline() is None:
        raise InputError("Call fedloom.pipelines.train inside a function with @dsl.pipeline.")
    federation = loading.load(file, settings)
    deployment = Deployment.of(federation, runner, data=data)
    return deployment.with_keys(Path(federation.folder)).add_tasks(training_id, after)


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
        runner: Runner,
        *,
        party: str | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> "Deployment":
        if runner not in get_args(Runner):
            raise InputError(f"The runner is stepwise or resident, not '{runner}'.")
        if party is not None:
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
        if runner == "stepwise":
            checks.check_size(federation)
        return cls(federation, runner, parties, data or {})

    def with_keys(self, parent: Path) -> "Deployment":
        keyed = keys.provide(self.federation, keys.folder_in(parent, self.federation))
        return replace(self, federation=keyed)

    def add_tasks(self, training_id: Any, after: Sequence[dsl.PipelineTask]) -> dsl.PipelineTask:
        plan = _component("plan")(
            federation=portable.text(self.federation, self.parties),
            training_id=training_id,
            run_id=dsl.PIPELINE_JOB_ID_PLACEHOLDER,
        )
        pods.place(plan.after(*after), pods.settings(self.federation, self.parties[0]))
        add = self._stepwise if self.runner == "stepwise" else self._resident
        return add(plan.outputs["training"])

    def _stepwise(self, training: Any) -> dsl.PipelineTask:
        def phase(steps: Sequence[Step], before: Tasks, round: Any = 0) -> Tasks:
            for step in steps:
                before = self._step(step, before, training=training, round=round)
            return before

        plan = protocol.plan(self.federation)
        ready = phase(plan.setup, [])
        # Iterations come in no promised order, so each asks the exchange which round is due.
        with dsl.ParallelFor(list(range(self.federation.rounds)), parallelism=1, name="rounds"):
            [due] = self._step(Step.NEXT_ROUND, ready, training=training)
            with dsl.If(due.output > 0, name="round"):
                phase(plan.round, [], due.output)
        stopped = self._step(Step.NEXT_ROUND, [due], training=training)
        return phase(plan.closing, stopped)[0]

    def _resident(self, training: Any) -> dsl.PipelineTask:
        # No party starts before all data is there, lest it use up its `wait`.
        producers = [table.task for table in self.data.values() if table.task]
        tasks = [
            self._task(take_part, name, producers, training=training, party=name)
            for name in self.parties
        ]
        return tasks[0]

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
        pods.equip(task, self.federation, name)
        return task


def _component(name: str) -> Any:
    return getattr(importlib.import_module(f"fedloom.components.{name}.component"), name)


def _check_single(federation: Federation, runner: Runner, party: str) -> None:
    if runner != "resident":
        raise InputError("--party needs --runner resident.")
    federation.member(party)
    keyring.public_keys(federation)  # keys made here would be unknown to the other parties
