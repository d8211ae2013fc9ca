"""Follows a run through the API, and says what its rounds and its pods do."""

import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from fedloom.errors import FedloomError
from fedloom.kubeflow import events
from fedloom.kubeflow.backend import Backend, Json, UnreachableError
from fedloom.kubeflow.workflow import Pod, Workflow
from fedloom.names import COORDINATOR
from fedloom.summary import Summary

ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
PAUSE = 4.0  # Argo looks at a run every 10 s
GRACE = 20.0  # seconds in which a lost run may end by itself
_NO_LOG = "Kubeflow withholds a pod's log, so rounds may not show. A kubeconfig gives all logs."
_SLOW_START = timedelta(minutes=1)
_OUTAGE = 600  # seconds for which a run is still followed while the API does not answer


@dataclass(frozen=True)
class Fault:
    pod: Pod
    event: events.Event

    def __str__(self) -> str:
        return f"{self.pod.title}: {self.event.error}"


@dataclass(frozen=True)
class Ending:
    run: Json
    workflow: Workflow
    summary: Summary | None  # if a log gave it
    reason: str = ""  # empty if the training is finished, whatever Kubeflow calls the run
    public_reason: str = ""
    by_user: bool = False


class Follower:
    def __init__(self, backend: Backend, run_id: str, say: Callable[[str], None]) -> None:
        self._backend, self._run_id, self._say = backend, run_id, say
        self._said: set[str] = set()
        self._read: set[str] = set()  # the pods that have nothing more to tell
        self._faults: list[Fault] = []
        self._stuck: dict[str, str] = {}
        self._summary: Summary | None = None
        self._in_setup = False  # as far as the log of a resident coordinator tells
        self._lost_at: float | None = None

    def to_the_end(self) -> Ending:
        answered = time.monotonic()
        while True:
            try:
                run, workflow = self._look()
            except UnreachableError:
                if time.monotonic() - answered > _OUTAGE:
                    raise
            else:
                # Argo spends another 10 s on each turn that a stopped run has left.
                is_idle = not any(pod.phase == "Running" for pod in workflow.pods)
                if run.get("state") in ENDED or (workflow.was_stopped and is_idle):
                    return self._ending(run, workflow)
                answered = time.monotonic()
                self._stop_if_lost(workflow)
            time.sleep(PAUSE)

    def _look(self) -> tuple[Json, Workflow]:
        run = self._backend.run(self._run_id)  # first, so that an end finds all pods ended
        workflow = Workflow(self._backend.workflow(self._run_id))
        speakers = {COORDINATOR} & workflow.parties or workflow.parties
        for pod in workflow.pods:
            if pod.phase == "Pending":
                self._report_if_stuck(pod, workflow)
            elif pod.name not in self._read and (pod.failed or pod.party in speakers):
                self._listen(pod, workflow)
        return run, workflow

    def _listen(self, pod: Pod, workflow: Workflow) -> None:
        log = self._backend.log(self._run_id, workflow.namespace, pod.name, pod.node)
        told = events.read(log) or events.read(pod.message)
        if pod.party == COORDINATOR and pod.resides:
            self._in_setup = bool(log) and not any(event.progress for event in told)
        if not (log or pod.failed or self._backend.login.kubernetes):
            self._tell(_NO_LOG)
        for event in told:
            self._summary = event.summary or self._summary
            for line in event.progress:
                self._tell(line)
        if pod.phase != "Running":
            self._read.add(pod.name)
        if not pod.failed:
            return
        if errors := [event for event in told if event.error]:
            fault = Fault(pod, errors[-1])
        elif workflow.was_stopped or "exceeded its deadline" in pod.message:
            return  # it was cut off with the whole run
        else:
            cause = _cause(pod, log)
            fault = Fault(pod, events.Event(error=cause, public=_cause(pod, "")))
        self._faults.append(fault)
        if not fault.event.secondary:
            self._tell(str(fault), once_for=pod.name)

    def _report_if_stuck(self, pod: Pod, workflow: Workflow) -> None:
        if workflow.was_stopped or datetime.now(UTC) - pod.since < _SLOW_START:
            return
        why = pod.message.rstrip(".")
        if why in ("", "PodInitializing", "ContainerCreating"):  # Kubernetes says no more than that
            mounts = " or ".join(workflow.mounts(pod.task))
            why = (mounts and f"{mounts} may be missing, or ") + "its node is slow to start it"
        self._stuck[pod.name] = f"{pod.title}: its pod has not started: {why}."
        look = f"See `kubectl describe pod -n {workflow.namespace} {pod.name}`."
        self._tell(f"{self._stuck[pod.name]} {look}", once_for=f"stuck {pod.name}")

    def _is_lost(self, workflow: Workflow) -> bool:
        """A later turn of the loop mends a round, and the rounds can do without a site."""
        needed = {
            pod.name
            for pod in workflow.pods
            if pod.last_try and not pod.in_loop
            if pod.party == COORDINATOR or not pod.resides or self._in_setup
        }
        return any(fault.event.final or fault.pod.name in needed for fault in self._faults)

    def _stop_if_lost(self, workflow: Workflow) -> None:
        """Argo would go through the loop's turns, or wait for pods that never start."""
        if self._is_lost(workflow) and workflow.is_only_a_training and not workflow.was_stopped:
            self._lost_at = self._lost_at or time.monotonic()
            if time.monotonic() - self._lost_at >= GRACE:
                self._tell("The run can no longer finish, so it is stopped.")
                try:
                    self._backend.terminate(self._run_id)
                except FedloomError as error:
                    self._tell(f"That was refused. {error}")

    def _ending(self, run: Json, workflow: Workflow) -> Ending:
        if run.get("state") == "SUCCEEDED":
            return Ending(run, workflow, self._summary)
        is_published = any(pod.publishes and pod.phase == "Succeeded" for pod in workflow.pods)
        if is_published and all(fault.pod.party for fault in self._faults):
            self._tell("The training is finished, though Kubeflow marks the run as failed.")
            return Ending(run, workflow, self._summary)
        if workflow.was_stopped and not self._is_lost(workflow):
            reason = " ".join(["The run was stopped.", *self._stuck_to_the_end(workflow)])
            return Ending(run, workflow, None, reason, reason, by_user=True)
        faults = [fault for fault in self._faults if not fault.event.secondary] or self._faults
        general = list(self._general_causes(workflow, explained=bool(faults)))
        full = [*map(str, faults), *general]
        public = [*(f"{fault.pod.title}: {fault.event.public}" for fault in faults), *general]
        return Ending(run, workflow, None, _joined(full), _joined(public))

    def _general_causes(self, workflow: Workflow, *, explained: bool) -> Iterator[str]:
        if workflow.time_limit and any("its deadline" in pod.message for pod in workflow.pods):
            yield from self._stuck_to_the_end(workflow)
            yield f"The run passed its time limit of {workflow.time_limit:,} s."
        elif "maximum allowed size" in workflow.message:
            yield "The run's record grew past Argo's 1 MiB. Use --runner resident."
        elif not explained:
            yield f"Kubeflow ended the run: {workflow.message or 'it gives no reason'}."

    def _stuck_to_the_end(self, workflow: Workflow) -> list[str]:
        ran = {pod.name for pod in workflow.pods if pod.phase == "Succeeded"}
        return [why for name, why in self._stuck.items() if name not in ran][:3]

    def _tell(self, line: str, once_for: str = "") -> None:
        if (once_for or line) not in self._said:
            self._said.add(once_for or line)
            self._say(line)


def _cause(pod: Pod, log: str) -> str:
    """For a pod that has left no word of its own."""
    if "OOMKilled" in pod.message:
        return "Its container ran out of memory. Raise kubernetes.memory."
    if "exit code 137" in pod.message:
        return "Its container was killed, as when it runs out of memory."
    # The last error of Python, or of KFP's driver or launcher.
    errors = re.findall(r"^(\w+Error: .*)", log, re.M) or re.findall(
        r"^[EF]\d{4} .*?\] (.*)", log, re.M
    )
    return " ".join([f"Its pod failed: {pod.message.rstrip('.')}.", *errors[-1:]])[:1000]


def _joined(reasons: list[str]) -> str:
    return "\n".join(list(dict.fromkeys(reasons))[-5:])
