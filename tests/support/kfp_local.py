"""Runs a compiled pipeline in the image, under kfp.local's DockerRunner.

Each container gets the Secrets, ConfigMaps and volumes that the pipeline names for it, which
kfp.local itself ignores.
"""

import json
import os
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tests.support.services import ROOT

LOCKED_DOWN = {
    "read_only": True,
    "tmpfs": {"/tmp": "mode=1777"},
    "cap_drop": ["ALL"],
    "security_opt": ["no-new-privileges"],
    "network_mode": "host",
}
# Weights match the host's byte for byte only if OpenBLAS picks the same kernels.
SAME_KERNELS = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}
SHARED_TORCH = {str(ROOT / ".tools/torch"): {"bind": "/torch", "mode": "ro"}}  # see .ci/image


@dataclass
class Cluster:
    """A namespace as a folder, with a folder for each Secret, ConfigMap and claim."""

    folder: Path
    env: dict  # reaches podman
    detached: dict = field(default_factory=dict)  # by component, a claim that it finds empty

    def put(self, name, files):
        """Adds files to the object `name`, and returns its folder."""
        folder = self.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o777)
        for key, content in files.items():
            (folder / key).write_text(content)
        return folder

    def apply(self, manifest):
        for secret in yaml.safe_load_all(manifest.read_text()):
            self.put(secret["metadata"]["name"], secret["stringData"])


@dataclass
class Run:
    id: str
    root: Path
    succeeded: bool
    log: str
    tasks: list  # the name and exit code of each task that ran
    logs: list  # of each

    def output(self, name, task="publish"):
        [path] = self.root.glob(f"**/{task}/{name}")
        return path

    def summary(self, task="publish"):
        assert self.succeeded, self.log[-3000:]
        return json.loads(self.output("summary", task).read_text())


def documents(file):
    """The pipeline's spec, and the Kubernetes settings of each executor."""
    spec, platform = yaml.safe_load_all(Path(file).read_text())
    return spec, platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]


def run(file, folder, arguments=None, *, cluster, run_id=None):
    run_id = run_id or str(uuid.uuid4())
    root = folder / run_id
    root.mkdir(parents=True)
    root.chmod(0o777)
    job = {"file": str(file), "root": str(root), "arguments": arguments or {}, "run_id": run_id}
    job |= {"cluster": str(cluster.folder), "detached": cluster.detached}

    def start(party):
        return subprocess.run(
            [sys.executable, "-m", "tests.support.kfp_local", json.dumps(job | {"party": party})],
            cwd=root,
            env={**os.environ, "PYTHONPATH": str(ROOT), **cluster.env},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    # kfp.local runs siblings one by one, and resident parties wait for each other.
    parties = [name for name in documents(file)[0]["root"]["dag"]["tasks"] if "take-part" in name]
    with ThreadPoolExecutor(len(parties) or 1) as pool:
        ended = list(pool.map(start, parties or [None]))
    log = "".join(process.stdout for process in ended)
    (root / "log.txt").write_text(log)
    succeeded = not any(process.returncode for process in ended)
    ran = _tasks(root)
    return Run(run_id, root, succeeded, log, [task[:2] for task in ran], [task[2] for task in ran])


def _tasks(root):
    ledger = root / "tasks.jsonl"
    return (
        [tuple(json.loads(line)) for line in ledger.read_text().splitlines()]
        if ledger.exists()
        else []
    )


def _mounts(settings, cluster, empty_claim):
    mounts = {}
    for kind, key in (("secretAsVolume", "secretName"), ("configMapAsVolume", "configMapName")):
        for volume in settings.get(kind, ()):
            mounts[f"{cluster}/{volume[key]}"] = {"bind": volume["mountPath"], "mode": "ro"}
    for volume in settings.get("pvcMount", ()):
        if volume["constant"] != empty_claim:
            mounts[f"{cluster}/{volume['constant']}"] = {"bind": volume["mountPath"], "mode": "rw"}
    if missing := [folder for folder in mounts if not Path(folder).is_dir()]:
        raise LookupError(f"The cluster has no {missing}")
    return mounts


def _main(job):
    from google.protobuf import json_format
    from kfp import local
    from kfp.local import docker_task_handler, pipeline_orchestrator, placeholder_utils
    from kfp.local import task_dispatcher as dispatcher
    from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineSpec

    spec, settings = documents(job["file"])
    root, current = Path(job["root"]), {}
    if job["party"]:
        tasks = spec["root"]["dag"]["tasks"]
        for other in [name for name in tasks if "take-part" in name and name != job["party"]]:
            del tasks[other]

    def dispatch(*, component_spec, original=dispatcher.run_single_task_implementation, **rest):
        current["executor"] = component_spec.executor_label
        return original(component_spec=component_spec, **rest)

    def run_container(client, image, command, volumes, **options):
        """KFP's own removes the container before it reads the exit code, and then guesses."""
        empty_claim = job["detached"].get(command[command.index("--function_to_execute") + 1])
        own = _mounts(settings.get(current["executor"], {}), job["cluster"], empty_claim)
        options["environment"] = SAME_KERNELS | (options.get("environment") or {})
        container = client.containers.run(
            image, command, volumes=volumes | own | SHARED_TORCH, detach=True, **options
        )
        try:
            while container.status in ("created", "running"):  # podman's own wait spins a core
                time.sleep(0.2)
                container.reload()
            code = container.wait()["StatusCode"]
            print(log := container.logs().decode())
        finally:
            container.remove(force=True)
        with (root / "tasks.jsonl").open("a") as ledger:
            print(json.dumps([current["executor"].removeprefix("exec-"), code, log]), file=ledger)
        return code

    docker_task_handler.run_docker_container = run_container
    dispatcher.run_single_task_implementation = dispatch
    placeholder_utils.make_random_id = lambda: job["run_id"]  # as a backend fills it in
    os.umask(0)  # the image's user writes into folders that are made here
    outputs = root / (job["party"] or "tasks")
    outputs.mkdir()
    local.init(local.DockerRunner(**LOCKED_DOWN), pipeline_root=str(outputs))
    parsed = json_format.ParseDict(spec, PipelineSpec())
    pipeline_orchestrator.run_local_pipeline(parsed, job["arguments"])


if __name__ == "__main__":
    _main(json.loads(sys.argv[1]))
