"""A stand-in for the Kubeflow Pipelines API server, which needs a cluster.

It refuses what the real one refuses, and answers in the shapes of KFP 2.17 with Argo 4.0.
A run goes through the scenes of `story`, or its pipeline is handed to `execute`.
"""

import base64
import gzip
import json
import re
import threading
import uuid
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests.support.web import hosting

_TYPES = {"STRING": str, "NUMBER_INTEGER": int | float, "NUMBER_DOUBLE": int | float, "LIST": list}


class RefusedError(Exception):
    pass


@dataclass
class Pod:
    task: str
    phase: str = "Succeeded"
    log: str = ""
    message: str = ""
    age: float = 0  # seconds
    turn: int | None = None  # of the loop


@dataclass
class Scene:
    """A run as one look at it finds it."""

    state: str
    pods: tuple = ()
    message: str = ""
    stopped: bool = False
    packed: bool = False  # as Argo keeps the nodes of a large run


def _workflow(run, scene):
    spec, platform = run["pipeline_spec"]["pipeline_spec"], run["pipeline_spec"]["platform_spec"]
    name, platform = spec["pipelineInfo"]["name"], platform["platforms"]["kubernetes"]
    parts = {f"components-{key}": part for key, part in spec["components"].items()}
    parts["components-root"] = spec["root"]
    for executor, settings in platform["deploymentSpec"]["executors"].items():
        parts[f"kubernetes-comp-{executor.removeprefix('exec-')}"] = settings
    nodes = {}
    for number, pod in enumerate(scene.pods):
        loop = f"for-loop-2(0).iteration-iterations({pod.turn}:{pod.turn})(0).iteration-item(0)."
        retry = f"{name}-x(0).root(0).{'' if pod.turn is None else loop}{pod.task}(0).executor"
        since = datetime.now(UTC) - timedelta(seconds=pod.age, milliseconds=1000 - number)
        node = {"phase": pod.phase, "message": pod.message, "startedAt": since.isoformat()}
        node["templateName"] = "system-container-impl"
        for id, kind, title in ((f"9{number}", "Retry", retry), (number, "Pod", f"{retry}(0)")):
            nodes[f"{name}-x-{id}"] = node | {"id": f"{name}-x-{id}", "type": kind, "name": title}
    packed = base64.b64encode(gzip.compress(json.dumps(nodes).encode())).decode()
    limit = 0 if scene.stopped else platform.get("pipelineConfig", {}).get("activeDeadlineSeconds")
    arguments = [{"name": key, "value": json.dumps(part)} for key, part in parts.items()]
    return {
        "metadata": {"name": f"{name}-x", "generateName": f"{name}-", "namespace": "kubeflow"},
        "spec": {"arguments": {"parameters": arguments}, "activeDeadlineSeconds": limit},
        "status": {"message": scene.message}
        | ({"compressedNodes": packed} if scene.packed else {"nodes": nodes}),
    }


class Api:
    def __init__(self, folder, token):
        self.folder, self.token = folder, token
        self.execute = None  # from (file, parameters, run_id) to a kfp_local.Run; else runs wait
        self.experiments, self.runs, self.schedules, self.results = [], {}, {}, {}
        self.story = [Scene("PENDING")]  # of the next run; its last scene stays
        self.scenes, self.coming = {}, {}  # by run
        self.version, self.paths = "2.17.0", []
        self.outages = 0  # how many questions about a run get 503

    def handler(self):
        api = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                api.paths.append(self.path)
                body = json.loads(
                    self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}"
                )
                try:
                    if self.headers.get("Authorization") != f"Bearer {api.token}":
                        raise RefusedError(401, "User identity is empty in the request header")
                    status, reply = 200, api.route(self.command, self.path, body)
                    if (
                        isinstance(reply, dict)
                        and "error_message" in reply
                        and api.version >= "2.18"
                    ):
                        status = 500
                except RefusedError as refusal:
                    status, reply = refusal.args[0], {"message": refusal.args[1]}
                self.send_response_only(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

            do_GET = do_POST = answer

        return Handler

    def route(self, method, path, body):
        url = urlsplit(path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        if "/pods/" in url.path:  # Kubernetes' own API
            [scene] = self.scenes.values()
            return scene.pods[int(url.path.removesuffix("/log").rpartition("-")[2])].log
        match [method, *re.split("[/:]", url.path.partition("/apis/")[2].removeprefix("v2beta1/"))]:
            case ["GET", "healthz"]:
                return {"multi_user": False, "tag_name": self.version}
            case ["GET", "v1beta1", "runs", run_id]:
                manifest = json.dumps(_workflow(self.runs[run_id], self.scenes[run_id]))
                return {"pipeline_runtime": {"workflow_manifest": manifest}}
            case ["GET", "v1alpha1", "runs", run_id, "nodes", name, "log"]:
                scene = self.scenes[run_id]
                pod = scene.pods[int(name.rpartition("-")[2])]
                found = pod.phase != "Running" and not scene.packed  # as on a standalone KFP
                return pod.log if found else {"error_message": "Failed to read logs for run"}
            case ["GET", "runs"]:
                return {"runs": [self.described(run_id) for run_id in reversed(self.runs)]}
            case ["POST", "runs", run_id, "terminate"]:
                self.coming[run_id] = [Scene("CANCELING", self.scenes[run_id].pods, stopped=True)]
                return {}
            case ["GET", "experiments"]:
                return {"experiments": _filtered(self.experiments, query, "namespace")}
            case ["POST", "experiments"]:
                self.experiments.append(body | {"experiment_id": str(uuid.uuid4())})
                return self.experiments[-1]
            case ["POST", "runs"]:
                return self.start(self.checked(body))
            case ["GET", "runs", run_id] if run_id in self.runs:
                if self.outages:
                    self.outages -= 1
                    raise RefusedError(503, "upstream connect error")
                if self.coming[run_id]:
                    self.scenes[run_id] = self.coming[run_id].pop(0)
                return self.described(run_id)
            case ["GET", "recurringruns"]:
                return {"recurringRuns": _filtered(self.schedules.values(), query, "experiment_id")}
            case ["POST", "recurringruns"]:
                schedule = {"recurring_run_id": str(uuid.uuid4()), "status": "ENABLED"}
                self.schedules[schedule["recurring_run_id"]] = self.checked(body) | schedule
                return schedule
            case ["POST", "recurringruns", schedule_id, "disable"]:
                self.schedules[schedule_id]["status"] = "DISABLED"
                return {}
        raise RefusedError(404, f"Not found: {path}")

    def checked(self, job):
        if job["experiment_id"] not in [known["experiment_id"] for known in self.experiments]:
            raise RefusedError(404, "Experiment not found")
        declared = job["pipeline_spec"]["pipeline_spec"]["root"]["inputDefinitions"]["parameters"]
        given = job["runtime_config"]["parameters"]
        if extra := set(given) - set(declared):
            raise RefusedError(400, f"parameters {extra} are not required by the pipeline")
        for name, parameter in declared.items():
            if name not in given and not parameter.get("isOptional"):
                raise RefusedError(400, f"parameter {name} is not optional")
            if name in given and not isinstance(given[name], _TYPES[parameter["parameterType"]]):
                raise RefusedError(400, f"parameter {name} has the wrong type")
        return job

    def described(self, run_id):
        return self.runs[run_id] | {"state": self.scenes[run_id].state}

    def start(self, job):
        run_id = str(uuid.uuid4())
        self.runs[run_id] = job | {"run_id": run_id}
        self.scenes[run_id], *self.coming[run_id] = self.story
        if self.execute:
            self.working = threading.Thread(target=self.work, args=(run_id,))
            self.working.start()
        return self.described(run_id)

    def tick(self, schedule_id):
        """Runs a schedule once, as when its time has come."""
        run_id = self.start(self.schedules[schedule_id])["run_id"]
        self.working.join()
        return self.results[run_id]

    def work(self, run_id):
        run, ending = self.runs[run_id], Scene("FAILED")
        try:
            file, sent = self.folder / f"{run_id}.yaml", run["pipeline_spec"]
            file.write_text(yaml.safe_dump_all([sent["pipeline_spec"], sent["platform_spec"]]))
            result = self.execute(file, run["runtime_config"]["parameters"], run_id)
            self.results[run_id] = result
            pods = [
                Pod(name, "Failed" if code else "Succeeded", log)
                for (name, code), log in zip(result.tasks, result.logs, strict=True)
            ]
            ending = Scene("SUCCEEDED" if result.succeeded else "FAILED", pods)
        finally:
            self.coming[run_id] = [ending]


def _filtered(items, query, scope):
    [wanted] = json.loads(query["filter"])["predicates"]
    return [
        item
        for item in items
        if item[wanted["key"]] == wanted["stringValue"]
        and (item.get(scope) or None) == query.get(scope)
    ]


@pytest.fixture
def api(here, private_ca, monkeypatch):
    """The stand-in behind a private CA and a token. `login` is how `submit` reaches it."""
    monkeypatch.setenv("KFP_TOKEN", "dummy-token")
    monkeypatch.setattr("fedloom.kubeflow.following.PAUSE", 0.02)
    monkeypatch.setattr("fedloom.kubeflow.following.GRACE", 0)
    api = Api(here, "dummy-token")
    with hosting(api.handler(), private_ca, "older.pem") as api.url:
        api.login = {"host": api.url, "ca": private_ca / "ca.pem"}
        yield api
