"""What a task does around its step."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from fedloom.components import pod
from fedloom.config import loading, portable
from fedloom.exchange import keyring
from fedloom.kubeflow import mounted
from tests.support import loans

FITS = """
import os, signal, time

def fit(model, *_, **__):
    if os.environ.get("FAULT") == "hang":
        time.sleep(600)
    if os.environ.get("FAULT") == "die":
        os.kill(os.getpid(), signal.SIGKILL)
"""
# In a process of its own, as in a pod: the task forks, and pytest's process has threads.
TASK = """
import sys, types
from fedloom.components import pod
pod.contribute("train", types.SimpleNamespace(path=sys.argv[1]), sys.argv[2], 1)
"""


@pytest.fixture
def training(tmp_path):
    return SimpleNamespace(path=str(tmp_path / "training"), metadata={})


def planned(file, training, monkeypatch):
    federation = keyring.with_keys(loading.load(file), file.parent / "keys")
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(file.parent / "keys"))
    pod.plan(portable.text(federation, federation.members), "", "run-1", training)


@pytest.mark.parametrize(("given", "chosen"), [("", "run-1"), (" march ", "march")])
def test_the_training_id_is_the_run_s_unless_given(given, chosen, training, tmp_path):
    pod.plan(loans.on_disk(tmp_path).read_text(), given, "run-1", training)
    assert training.metadata == {"training_id": chosen}


@pytest.mark.parametrize(
    ("federation", "run_id", "message"),
    [
        ("name: a", "{{$.pipeline_job_uuid}}", "did not fill in"),
        ("name: a", "", "Give training_id"),
        ("loans.yaml", "run-1", "not its path"),
        ("name: a", "run-1", "'sites' is missing"),
    ],
)
def test_a_bad_plan_fails_with_one_message(federation, run_id, message, training, capsys):
    with pytest.raises(SystemExit) as ended:
        pod.plan(federation, "", run_id, training)
    assert ended.value.code == 2
    assert message in capsys.readouterr().err


def test_a_pod_never_tracks_on_its_own_disk(training, tmp_path, monkeypatch, capsys):
    planned(loans.on_disk(tmp_path, mlflow={}), training, monkeypatch)
    with pytest.raises(SystemExit):
        pod.coordinate("open", training)
    assert "needs an MLflow address" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("fault", "deadline", "reason"),
    [("hang", 1, "deadline of 1 s"), ("die", 300, "died of signal 9")],
)
def test_a_site_that_hangs_or_dies_is_absent_and_its_task_succeeds(
    fault, deadline, reason, training, tmp_path, monkeypatch, capsys
):
    (tmp_path / "fits.py").write_text(FITS)
    keys = {"training": {"fit": f"{tmp_path}/fits.py:fit"}, "deadline": deadline}
    planned(loans.on_disk(tmp_path, **keys), training, monkeypatch)
    pod.coordinate("open", training)
    for site in ("de", "it"):
        pod.contribute("register", training, site)
    pod.coordinate("index", training)
    assert pod.next_round(training) == 1

    command = [sys.executable, "-c", TASK, training.path, "it"]
    assert subprocess.run(command, env=os.environ | {"FAULT": fault}).returncode == 0

    with pytest.raises(SystemExit) as ended:
        pod.coordinate("weigh", training, 1)
    assert ended.value.code == 1
    assert reason in capsys.readouterr().err


def test_a_secret_s_keys_become_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA_AWS_REGION", "from the pipeline")
    (tmp_path / "..data").mkdir()  # as the kubelet lays a Secret out
    (tmp_path / "..data/DATA_AWS_REGION").write_text("eu-south-1\n")
    (tmp_path / "DATA_AWS_REGION").symlink_to("..data/DATA_AWS_REGION")
    mounted.use_secret(tmp_path)
    assert os.environ["DATA_AWS_REGION"] == "eu-south-1"
