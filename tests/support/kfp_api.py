"""A stand-in for the Kubeflow Pipelines API server, which needs a cluster.

It refuses what the real one refuses, and hands each run's pipeline to `execute`.
"""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests.support.web import hosting

_TYPES = {"STRING": str, "NUMBER_INTEGER": int | float, "NUMBER_DOUBLE": int | float, "LIST": list}


class RefusedError(Exception):
    pass


class Api:
    def __init__(self, folder, token):
        self.folder, self.token = folder, token
        self.execute = None  # from (file, parameters, run_id) to a kfp_local.Run; else runs wait
        self.experiments, self.runs, self.schedules, self.results = [], {}, {}, {}
        self.paths = []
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
                except RefusedError as refusal:
                    status, reply = refusal.args[0], {"message": refusal.args[1]}
                self.send_response_only(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

            do_GET = do_POST = answer

        return Handler

    def route(self, method, path, body):
        url = urlsplit(path)
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        match [method, *re.split("[/:]", url.path.partition("/apis/v2beta1/")[2])]:
            case ["GET", "healthz"]:
                return {"multi_user": False}
            case ["GET", "experiments"]:
                return {"experiments": _filtered(self.experiments, query, "namespace")}
            case ["POST", "experiments"]:
                self.experiments.append(body | {"experiment_id": str(uuid.uuid4())})
                return self.experiments[-1]
            case ["POST", "runs"]:
                return self.start(self.checked(body))
            case ["GET", "runs", run_id]:
                if self.outages:
                    self.outages -= 1
                    raise RefusedError(503, "upstream connect error")
                return self.runs[run_id]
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

    def start(self, job):
        run_id = str(uuid.uuid4())
        self.runs[run_id] = job | {"run_id": run_id, "state": "PENDING"}
        if self.execute:
            threading.Thread(target=self.work, args=(run_id,)).start()
        return self.runs[run_id]

    def tick(self, schedule_id):
        """Runs a schedule once, as when its time has come."""
        run_id = str(uuid.uuid4())
        self.runs[run_id] = self.schedules[schedule_id] | {"run_id": run_id}
        self.work(run_id)
        return self.results[run_id]

    def work(self, run_id):
        run, ending = self.runs[run_id], {"state": "FAILED"}
        run["state"] = "RUNNING"
        try:
            file, sent = self.folder / f"{run_id}.yaml", run["pipeline_spec"]
            file.write_text(yaml.safe_dump_all([sent["pipeline_spec"], sent["platform_spec"]]))
            result = self.execute(file, run["runtime_config"]["parameters"], run_id)
            self.results[run_id] = result
            tasks = [
                {"display_name": name, "state": "FAILED" if code else "SUCCEEDED"}
                for name, code in result.tasks
            ]
            state = "SUCCEEDED" if result.succeeded else "FAILED"
            ending = {"state": state, "run_details": {"task_details": tasks}}
        finally:
            self.runs[run_id] = run | ending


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
    monkeypatch.setattr("kfp.Client._LOCAL_KFP_CONTEXT", str(here / "context.json"))
    api = Api(here, "dummy-token")
    with hosting(api.handler(), private_ca) as api.url:
        api.login = {"host": api.url, "ca": private_ca / "ca.pem"}
        yield api
