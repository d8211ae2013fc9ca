"""The image, podman's Docker API, and a manifest's container as a server."""

import os
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.kfp_local import SHARED_TORCH, Cluster
from tests.support.services import ROOT, free_ports, program, serving

PODMAN_ENV = {"CONTAINERS_CONF": str(ROOT / ".ci/containers.conf")}


def podman(*arguments):
    command = [program("podman"), *map(str, arguments)]
    ended = subprocess.run(command, env=os.environ | PODMAN_ENV, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


@pytest.fixture(scope="session")
def image():
    """The Dockerfile, built from the tree as it is now."""
    for name in ("podman", "runc", "mmdebstrap"):
        program(name)
    subprocess.run([ROOT / ".ci/image"], check=True)
    return "localhost/fedloom:test"


@pytest.fixture(scope="session")
def docker_api(image):
    """The variables with which a Docker client finds podman."""
    import docker

    with tempfile.TemporaryDirectory() as folder:  # short, as a socket's path must be
        address = f"unix://{folder}/podman.sock"
        command = [program("podman"), "system", "service", "--time=0", address]
        with serving(
            command, Path(folder), lambda: docker.DockerClient(address).ping(), PODMAN_ENV
        ):
            yield {"DOCKER_HOST": address}


@pytest.fixture
def cluster(docker_api, tmp_path):
    return Cluster(tmp_path / "cluster", docker_api)


@contextmanager
def serving_container(container, image, volumes, folder, ready):
    """Runs a manifest's container, locked down, on a loopback port. Gives its URL."""
    [port] = free_ports(1)
    name, url = f"fedloom-test-{uuid.uuid4().hex[:8]}", f"http://127.0.0.1:{port}"
    env = {variable["name"]: variable["value"] for variable in container["env"]}
    env |= {"MLFLOW_HOST": "127.0.0.1", "MLFLOW_PORT": port}
    command = [program("podman"), "run", f"--name={name}", "--read-only", "--cap-drop=ALL"]
    command += ["--read-only-tmpfs=false", "--tmpfs=/tmp:mode=1777"]
    command += [f"--env={key}={value}" for key, value in env.items()]
    volumes = volumes | {source: f"{how['bind']}:ro" for source, how in SHARED_TORCH.items()}
    command += [f"--volume={source}:{target}" for source, target in volumes.items()]
    probe = url + container["readinessProbe"]["httpGet"]["path"]
    try:
        with serving(
            [*command, image, *container["command"]], folder, lambda: ready(probe), PODMAN_ENV
        ):
            yield url
    finally:
        podman("rm", "--force", "--time=0", name)
