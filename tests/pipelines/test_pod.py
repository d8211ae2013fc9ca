"""What a task does around its step."""

import json
import os
import subprocess
import sys
from types import SimpleNamespace

import mlflow
import pytest

from fedloom import protocol
from fedloom.components import pod
from fedloom.components.outputs import Outputs, RoundOutputs
from fedloom.config import loading, portable
from fedloom.exchange import keyring
from fedloom.exchange.keys import PrivateKey
from fedloom.kubeflow import events, fingerprints, mounted
from fedloom.kubeflow.seat import Seat
from fedloom.steps.perform import perform
from tests.support import loans

ONE_IS_ENOUGH = {"quorum": 1, "privacy": {"secure_aggregation": False}}
FITS = """
import os, signal, time

def fit(model, *_, **__):
    if os.environ.get("FAULT") == "hang":
        time.sleep(600)
    if os.environ.get("FAULT") == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if os.environ.get("FAULT") == "container":
        os.killpg(0, signal.SIGKILL)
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
    text = portable.text(fingerprints.shortened(federation), federation.members)
    pod.plan(text, "", "run-1", training)
    for site in federation.sites:
        pod.announce(training, site)


def set_up(training, tmp_path, monkeypatch, **keys):
    (tmp_path / "fits.py").write_text(FITS)
    keys["training"] = {"fit": f"{tmp_path}/fits.py:fit"}
    file = loans.on_disk(tmp_path, **keys)
    planned(file, training, monkeypatch)
    federation = loading.load(file)
    for step in protocol.plan(federation).setup:
        for party in step.parties(federation):
            if party in federation.sites:
                pod.contribute(step, training, party)
            else:
                pod.coordinate(step, training)


def train(training, fault):
    """Site it's task, in a session of its own, which stands for the container."""
    command = [sys.executable, "-c", TASK, training.path, "it"]
    env = os.environ | {"FAULT": fault}
    return subprocess.run(command, env=env, start_new_session=True).returncode


def finish_round(training):
    """Round 1, with site de alone. `contribute` would fork."""
    site = Seat.take(training.path, "de", None).join()
    for step in site.plan.round:
        if "de" in step.parties(site.federation):
            perform(step, site, 1)
        else:
            pod.coordinate(step, training, 1)


def error_of(step, capsys, *arguments):
    with pytest.raises(SystemExit):
        step(*arguments)
    return events.read(capsys.readouterr().out)[-1]


def tracked(tmp_path):
    client = mlflow.MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    [run] = client.search_runs([client.get_experiment_by_name("loans").experiment_id])
    return run.info.status, run.data.tags.get("fedloom.failure")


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
    ("fault", "deadline", "reason"), [("hang", 1, "deadline of 1 s"), ("die", 300, "killed twice")]
)
def test_a_site_that_hangs_or_dies_is_absent_and_a_lost_round_is_tried_twice(
    fault, deadline, reason, training, tmp_path, monkeypatch, capsys
):
    set_up(training, tmp_path, monkeypatch, deadline=deadline)
    assert pod.next_round(training) == 1
    assert train(training, fault) == 0

    lost = error_of(pod.coordinate, capsys, "weigh", training, 1)
    assert reason in lost.error and not lost.final
    assert pod.next_round(training) == 1
    error_of(pod.coordinate, capsys, "weigh", training, 1)
    assert error_of(pod.next_round, capsys, training).final
    assert tracked(tmp_path) == ("FAILED", lost.error)


def test_a_site_whose_container_is_killed_is_tried_again_and_then_left_out(
    training, tmp_path, monkeypatch, capsys
):
    set_up(training, tmp_path, monkeypatch, rounds=1, **ONE_IS_ENOUGH)
    for code in (-9, -9, 0):
        assert pod.next_round(training) == 1
        assert train(training, "container") == code

    finish_round(training)
    assert [pod.next_round(training) for _ in range(3)] == [-1] * 3
    assert "Site 'it' is left out: it was killed twice" in capsys.readouterr().out
    perform("evaluate", Seat.take(training.path, "de", None).join())
    files = [SimpleNamespace(path=str(tmp_path / name), metadata={}) for name in "abcd"]
    pod.publish(training, Outputs(files[0], str(tmp_path / "uri"), *files[1:]))
    assert pod.next_round(training) == 0
    assert tracked(tmp_path) == ("FINISHED", None)


def test_a_run_whose_turns_are_used_up_closes_with_the_rounds_that_are_done(
    training, tmp_path, monkeypatch, capsys
):
    set_up(training, tmp_path, monkeypatch, **ONE_IS_ENOUGH)
    monkeypatch.setattr("fedloom.kubeflow.stepwise.turns", lambda _: 2)
    assert pod.next_round(training) == 1
    finish_round(training)
    assert pod.next_round(training) == -1
    assert "used up the run, after round 1" in capsys.readouterr().out


def test_each_party_checks_the_keys_that_it_finds_in_the_exchange(
    training, tmp_path, monkeypatch, capsys
):
    planned(loans.on_disk(tmp_path), training, monkeypatch)
    stranger = PrivateKey.generate()
    [posted] = tmp_path.glob("exchange/*/*/sites/it/keys/*")
    posted.write_bytes(stranger.public.raw)
    assert "not the key of 'it'" in error_of(pod.coordinate, capsys, "open", training).error
    assert "not the key of 'it'" in tracked(tmp_path)[1]  # though set-up never began

    monkeypatch.setenv("FEDLOOM_KEY", stranger.text())
    assert "another private key" in error_of(pod.announce, capsys, training, "de").error


def test_a_secret_s_keys_become_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("DATA_AWS_REGION", "from the pipeline")
    (tmp_path / "..data").mkdir()  # as the kubelet lays a Secret out
    (tmp_path / "..data/DATA_AWS_REGION").write_text("eu-south-1\n")
    (tmp_path / "DATA_AWS_REGION").symlink_to("..data/DATA_AWS_REGION")
    mounted.use_secret(tmp_path)
    assert os.environ["DATA_AWS_REGION"] == "eu-south-1"


def test_weigh_gives_its_round_as_outputs_with_an_absent_site_and_again_on_a_retry(
    training, tmp_path, monkeypatch
):
    set_up(training, tmp_path, monkeypatch, **ONE_IS_ENOUGH)
    pod.next_round(training)
    perform("train", Seat.take(training.path, "de", None).join(), 1)
    for name in ("first", "retry"):
        weights, trust = tmp_path / f"{name}-weights", tmp_path / f"{name}-trust"
        metrics = SimpleNamespace(path=str(tmp_path / name), metadata={})
        assert pod.weigh(training, 1, RoundOutputs(str(weights), str(trust), metrics)) == 1
        assert json.loads(weights.read_text()) == {"de": 1, "it": 0}
        assert json.loads(trust.read_text()) == {"de": 1}
        assert metrics.metadata["validation_loss"] == pytest.approx(0.6931, abs=1e-4)
        assert (metrics.metadata["sites_present"], metrics.metadata["weight_it"]) == (1, 0)
        pod.coordinate("aggregate", training, 1)
        pod.next_round(training)


def test_a_pod_reads_a_file_with_epsilon_whose_keys_were_made_for_it(tmp_path):
    file = loans.on_disk(tmp_path, classes=["no", "yes"], privacy={"epsilon": 3})
    federation = keyring.with_keys(loading.load(file), tmp_path / "keys")
    assert portable.parsed(portable.text(federation, federation.members)).privacy.epsilon == 3
