"""A Kubeflow Pipelines installation with fedloom's overlay, which kubectl reaches.

IMAGE names fedloom's image, NAMESPACE is where runs go, and KF_PIPELINES_ENDPOINT and KFP_TOKEN are
for an API that the kubeconfig does not lead to. SERVICE_ACCOUNT is that of the pods.
"""

import base64
import gzip
import json
import os
import re
import secrets
import subprocess
import time
from pathlib import Path

import mlflow
import yaml

from fedloom.kubeflow import backend, login, workflow
from tests.support import commands, loans

NAMESPACE = os.environ.get("NAMESPACE", "kubeflow")
SECRET = "/etc/fedloom/secret"  # brings each pod its rows and this code, so that no volume must
FAULTS = """
import os, signal
from pathlib import Path

def fit(model, *_, **__):
    if os.environ.get("FAULT") == "raise":
        raise RuntimeError("on purpose")
    if os.environ.get("FAULT") == "kill" and "KFP_POD_NAME" in os.environ:
        # KFP's launcher, the child of the container's first process, takes the container with it.
        child, parent = None, os.getpid()
        while parent != 1:
            status = Path(f"/proc/{parent}/status").read_text()
            child, parent = parent, int(status.partition("PPid:")[2].split()[0])
        os.kill(child, signal.SIGKILL)
        signal.pause()
"""


def kubectl(*arguments, input=None):
    command = ["kubectl", "--namespace", NAMESPACE, *arguments]
    return subprocess.run(
        command, input=input, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def until(condition):
    while not (found := condition()):
        time.sleep(3)
    return found


class Training:
    """A federation with a name of its own, and all that it leaves in the cluster."""

    def __init__(self, mlflow_url):
        self.name, self.mlflow_url = f"check-{secrets.token_hex(3)}", mlflow_url
        self.api = backend.Backend(
            login.log_in(os.getenv("KF_PIPELINES_ENDPOINT"), None, None, None)
        )

    def write(self, sites, *, without_secret=(), without_label=(), faults=False, data=None, **keys):
        """`sites` has each site's own `kubernetes` block, and `data` paths in the image."""
        data = data or {site: f"{SECRET}/{site}.csv" for site in sites}
        keys = {
            "exchange": "/exchange",
            "mlflow": {"uri": "http://fedloom-mlflow:5000"},
            "kubernetes": {"image": os.environ["IMAGE"], "exchange_pvc": "fedloom-exchange"},
            "sites": {s: {"data": data[s], "kubernetes": sites[s]} for s in sites},
            **({"training": {"fit": f"{SECRET}/faults.py:fit"}} if faults else {}),
            **keys,
        }
        self.file = loans.write(Path("training.yaml"), loans.settings(name=self.name, **keys))
        assert commands.invoke("compile", self.file).code == 0
        made = yaml.safe_load_all(Path(f"{self.name}-keys/secrets.yaml").read_text())
        parties = ["coordinator", *sorted(sites)]
        tables = loans.tables(keys.get("mode", "horizontal"), sorted(sites)[:5])
        for site in without_label:
            tables[site] = tables[site].drop(columns="defaulted")
        kept = []
        for party, secret in zip(parties, made, strict=True):
            secret["metadata"]["labels"] = {"fedloom/check": self.name}
            secret["stringData"]["faults.py"] = FAULTS
            if party in tables:
                secret["stringData"][f"{party}.csv"] = tables[party].to_csv(index=False)
            kept += [] if party in without_secret else [secret]
        kubectl("create", "-f", "-", input=yaml.safe_dump_all(kept))

    def options(self, *given):
        account = os.environ.get("SERVICE_ACCOUNT")
        return [
            *("submit", self.file, "--mlflow", self.mlflow_url, *given),
            *(["--namespace", NAMESPACE] if "NAMESPACE" in os.environ else []),
            *(["--service-account", account] if account else []),
        ]

    def submit(self, *options):
        ended = commands.invoke(*self.options(*options))
        print(ended.out, ended.error)
        return ended

    def start(self, *options):
        """The id of a run or a schedule that nobody follows."""
        return re.search(r"/details/(\S+)", self.submit("--no-wait", *options).out)[1]

    def run_own(self, file, **parameters):
        """Runs a pipeline of the user's own to its success, and returns its pods."""
        spec, *platform = yaml.safe_load_all(Path(file).read_bytes())
        spec["pipelineInfo"]["name"] = self.name  # by which `objects` finds its Workflow
        run_id = self.api.start(
            {
                "display_name": self.name,
                "experiment_id": self.api.experiment(self.name, os.getenv("NAMESPACE")),
                "pipeline_spec": {"pipeline_spec": spec, "platform_spec": platform[0]}
                if platform
                else spec,
                "runtime_config": {"parameters": parameters},
                "service_account": os.getenv("SERVICE_ACCOUNT", ""),
            }
        )
        until(lambda: self.has_ended(run_id))
        pods = workflow.Workflow(self.api.workflow(run_id)).pods
        logs = [self.api.log(run_id, NAMESPACE, p.name, p.node)[-3000:] for p in pods if p.failed]
        assert self.api.run(run_id)["state"] == "SUCCEEDED", "\n".join(logs)
        return pods

    def follow(self, run_id):
        return commands.invoke("follow", run_id, "--mlflow", self.mlflow_url)

    def has_ended(self, run_id):
        return self.api.run(run_id).get("state") in ("SUCCEEDED", "FAILED")

    def objects(self, kind):
        """Oldest first."""
        found = json.loads(kubectl("get", kind, "-o", "json", "--show-managed-fields"))["items"]
        own = [item for item in found if self.name in item["metadata"]["name"]]
        return sorted(own, key=lambda item: item["metadata"]["creationTimestamp"])

    def size(self):
        """The bytes of the newest run's Workflow, with its nodes packed as Argo packs them."""
        workflow, tight = self.objects("workflows")[-1], {"separators": (",", ":")}
        if nodes := workflow["status"].pop("nodes", None):
            packed = gzip.compress(json.dumps(nodes, **tight).encode(), 6)
            workflow["status"]["compressedNodes"] = base64.b64encode(packed).decode()
        return len(json.dumps(workflow, **tight))

    def tracked(self):
        """The status and the failure of each of its runs in MLflow, oldest first."""
        client = mlflow.MlflowClient(self.mlflow_url)
        experiment = client.get_experiment_by_name(self.name)
        runs = client.search_runs([experiment.experiment_id]) if experiment else []
        return [(run.info.status, run.data.tags.get("fedloom.failure")) for run in runs][::-1]

    def remove(self):
        for kind in ("scheduledworkflows", "workflows"):
            if names := [item["metadata"]["name"] for item in self.objects(kind)]:
                kubectl("delete", kind, *names, "--wait=false", "--ignore-not-found")
        kubectl("delete", "secrets", f"--selector=fedloom/check={self.name}", "--wait=false")
