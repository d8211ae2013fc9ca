"""Real services on loopback, as session fixtures. `.ci/run` installs their programs."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import pytest

ROOT = Path(__file__).parents[2]
QUIET_MLFLOW = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def require(present, name):
    """Without it the test skips, but in CI it fails."""
    if not present:
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop(f"Not installed: {name}. See .ci/run.")


def program(name):
    places = os.pathsep.join([str(ROOT / ".tools/services/bin"), os.environ["PATH"]])
    path = shutil.which(name, path=places)
    require(path, name)
    return path


def free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [bound.getsockname()[1] for bound in sockets]


def answers(url):
    with urlopen(url, timeout=5):
        return True


@contextmanager
def serving(command, folder, ready, env=None):
    """Runs a server in `folder`, from when `ready()` stops raising to the end of the block."""
    log = folder / f"{Path(command[0]).name}.log"
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env={**os.environ, **(env or {})},
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        _wait_until(ready, process, log)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _wait_until(ready, process, log):
    limit = time.monotonic() + 240
    while True:
        try:
            return ready()
        except Exception as error:
            if process.poll() is not None or time.monotonic() > limit:
                pytest.fail(f"{process.args[0]} did not start: {error}\n{log.read_text()[-3000:]}")
        time.sleep(0.3)


@pytest.fixture(scope="session")
def mlflow_server(tmp_path_factory):
    """The URL of an MLflow server that also stores the artifacts."""
    with mlflow_in(tmp_path_factory.mktemp("mlflow")) as url:
        yield url


@contextmanager
def mlflow_in(folder, *options, **variables):
    [port] = free_ports(1)
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    command += ["--workers=1", f"--backend-store-uri=sqlite:///{folder}/mlflow.db"]
    command += [f"--artifacts-destination={folder}/artifacts", *options]
    with serving(command, folder, lambda: answers(f"{url}/health"), QUIET_MLFLOW | variables):
        yield url
