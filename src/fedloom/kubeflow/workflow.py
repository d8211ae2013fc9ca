"""Argo's record of a run, read as parties, steps and pods."""

import base64
import gzip
import json
import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any

from fedloom.config import portable
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.kubeflow.backend import Json
from fedloom.names import COORDINATOR, party_title
from fedloom.protocol import Step

_TRY = re.compile(r"\(\d+\)$")
_TASK = re.compile(r"([^.(]+?)(?:-driver|(?:\(\d+\))?\.executor)?(?:\(\d+\))?$")


@dataclass(frozen=True)
class Pod:
    name: str
    node: str
    task: str
    party: str | None  # None for `plan`, for KFP's own pods and for the user's
    phase: str
    message: str
    since: datetime
    in_loop: bool
    last_try: bool  # it has failed, and Argo will not start it again

    @property
    def failed(self) -> bool:
        return self.phase in ("Failed", "Error")

    @property
    def step(self) -> str:
        return re.sub(r"-\d+$", "", self.task).replace("-", "_")

    @property
    def resides(self) -> bool:
        return self.step == "take_part"

    @property
    def publishes(self) -> bool:
        return self.party == COORDINATOR and (self.resides or self.step == Step.PUBLISH)

    @property
    def title(self) -> str:
        if self.party is None:
            return f"The task {self.task}"
        return party_title(self.party) + ("" if self.resides else f", in step {self.step}")


class Workflow:
    """Empty until Kubeflow has handed the run to Argo."""

    def __init__(self, manifest: Json) -> None:
        self._metadata, self._spec, self._status = (
            manifest.get(part, {}) for part in ("metadata", "spec", "status")
        )
        arguments = self._spec.get("arguments", {}).get("parameters", ())
        self._parts = {given["name"]: json.loads(given["value"]) for given in arguments}
        self._tasks: dict[str, Json] = {
            name: task
            for part in self._parts.values()
            for name, task in part.get("dag", {}).get("tasks", {}).items()
        }

    @property
    def is_empty(self) -> bool:
        return not self._tasks

    @property
    def is_only_a_training(self) -> bool:
        """Whether `fedloom compile` made all of it."""
        return bool(self._metadata.get("generateName", "").startswith("fedloom-"))

    @property
    def was_stopped(self) -> bool:
        return self.time_limit == 0

    @property
    def time_limit(self) -> int | None:
        limit: int | None = self._spec.get("activeDeadlineSeconds")
        return limit

    @property
    def message(self) -> str:
        return str(self._status.get("message", ""))

    @property
    def namespace(self) -> str:
        return str(self._metadata.get("namespace", ""))

    @property
    def parties(self) -> set[str]:
        return set(filter(None, map(self._party, self._tasks)))

    @cached_property
    def federation(self) -> Federation:
        """With the MLflow address that the pods use."""
        federation = portable.parsed(_constant(self._plan, "federation"))
        env = {v["name"]: v.get("value") for p in self._parts.values() for v in p.get("env", ())}
        return portable.tracked_as(federation, env)

    def training_id(self, run: Json) -> str:
        source = _parameters(self._plan).get("training_id", {}).get("componentInputParameter")
        given = run.get("runtime_config", {}).get("parameters", {}).get(source)
        return str(given or _constant(self._plan, "training_id") or "").strip() or run["run_id"]

    def mounts(self, task: str) -> list[str]:
        settings = self._parts.get(f"kubernetes-comp-{task}", {})
        kinds = (
            ("the Secret", "secretAsVolume", "secretName"),
            ("the ConfigMap", "configMapAsVolume", "configMapName"),
            ("the volume", "pvcMount", "constant"),
        )
        return [
            f"{kind} {v.get(key)}" for kind, group, key in kinds for v in settings.get(group, ())
        ]

    @cached_property
    def pods(self) -> list[Pod]:
        """In the order of their start."""
        nodes = self._status.get("nodes", {})
        if packed := self._status.get("compressedNodes"):
            nodes = json.loads(gzip.decompress(base64.b64decode(packed)))
        phases = {node["name"]: node.get("phase") for node in nodes.values()}
        found = [
            self._pod(node, last_try=phases.get(_TRY.sub("", node["name"])) == "Failed")
            for node in nodes.values()
            if node["type"] == "Pod"
        ]
        return sorted(found, key=lambda pod: (pod.since, pod.task))

    def _pod(self, node: Json, *, last_try: bool) -> Pod:
        named = _TASK.search(node["name"])
        task = named[1] if named else node["name"]
        run, _, number = node["id"].rpartition("-")
        by_id = self._metadata.get("annotations", {}).get("workflows.argoproj.io/pod-name-format")
        return Pod(
            name=node["id"] if by_id == "v1" else f"{run}-{node['templateName']}-{number}",
            node=node["id"],
            task=task,
            party=self._party(task) if ".executor" in node["name"] else None,
            phase=node.get("phase", "Pending"),
            message=node.get("message", ""),
            since=datetime.fromisoformat(node["startedAt"]),
            in_loop=".iteration-item" in node["name"],
            last_try=last_try,
        )

    def _party(self, name: str) -> str | None:
        task = self._tasks.get(name, {})
        if "training" not in task.get("inputs", {}).get("artifacts", {}):
            return None
        return str(_constant(task, "site") or _constant(task, "party") or COORDINATOR)

    @property
    def _plan(self) -> Json:
        for task in self._tasks.values():
            if _constant(task, "federation"):
                return task
        raise InputError("That run holds no training of fedloom's.")


def _parameters(task: Json) -> Json:
    return dict(task.get("inputs", {}).get("parameters", {}))


def _constant(task: Json, name: str) -> Any:
    return _parameters(task).get(name, {}).get("runtimeValue", {}).get("constant")
