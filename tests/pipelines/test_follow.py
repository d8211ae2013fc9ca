"""What `submit` and `follow` say of a run, and what they tell MLflow."""

import json
import shutil
from pathlib import Path

import mlflow
import pytest

import fedloom
from fedloom.kubeflow.events import Event
from fedloom.summary import Summary
from tests.support import loans
from tests.support.commands import invoke
from tests.support.kfp_api import Pod, Scene
from tests.support.services import ROOT

FILE = ROOT / "examples/kubeflow/loans.yaml"
KILLED = "main: Error (exit code 137)"


def log(**event):
    line = Event(**event).model_dump_json()
    return f"I0104 14:20:40.1 launcher_v2.go:1] input\n[fedloom] {line}\nError: exit status 1\n"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A finished training, and the MLflow store that holds it."""
    folder = tmp_path_factory.mktemp("follow") / "trained"
    loans.embedded(folder)
    summary = Summary.model_validate_json((folder / "out/summary.json").read_text())
    return summary, folder / "mlflow.db"


@pytest.fixture
def store(trained, here):
    return f"sqlite:///{shutil.copy(trained[1], here)}"


@pytest.fixture
def command(api, store):
    def run(*arguments):
        return invoke(*arguments, "--host", api.url, "--ca", api.login["ca"], "--mlflow", store)

    return run


def tracked(store, training_id):
    client = mlflow.MlflowClient(store)
    experiment = client.get_experiment_by_name("loans").experiment_id
    runs = client.search_runs([experiment], f"tags.`fedloom.training_id` = '{training_id}'")
    return [(run.info.status, run.data.tags.get("fedloom.failure")) for run in runs]


def test_a_run_shows_its_rounds_and_ends_with_its_results_despite_an_outage(api, command, trained):
    summary = trained[0]
    rounds = [
        Pod("next-round", log=log(progress=[f"round {n} of 2; held-out auc 0.8"]), turn=n)
        for n in (1, 2)
    ]
    last = Pod("publish", log=log(summary=summary))
    api.story = [Scene("PENDING"), Scene("RUNNING", rounds[:1])]
    api.story.append(Scene("SUCCEEDED", [*rounds, last]))
    api.outages = 2

    done = command("submit", FILE, "--out", "results")
    assert done.code == 0, done.error
    assert [done.error.count(f"round {n} of 2; held-out") for n in (1, 2)] == [1, 1]
    assert "Finished after 2 rounds" in done.out and "Report: results/report.html" in done.out
    assert fedloom.load_model("results").card.hash == summary.model_hash

    again = command("follow", *api.runs, "--json")
    assert json.loads(again.out) == json.loads(Path("results/summary.json").read_text())


@pytest.mark.parametrize("version", ["2.17.0", "2.18.3"])
def test_with_no_logs_the_summary_comes_from_mlflow_and_an_error_from_argo(
    version, api, command, trained
):
    api.version = version
    api.story = [Scene("SUCCEEDED", [Pod("publish")], packed=True)]
    done = command("submit", FILE, "--json", "--training-id", trained[0].training_id)
    assert json.loads(done.out)["model_hash"] == trained[0].model_hash
    assert "withholds a pod's log" in done.error

    words = f"main: Error (exit code 1): [fedloom] {Event(error='No label.').model_dump_json()}"
    api.story = [Scene("FAILED", [Pod("index", "Failed", message=words)], packed=True)]
    assert "The coordinator, in step index: No label." in command("submit", FILE).error


def test_a_training_that_lost_only_a_site_s_container_is_finished(api, command, trained):
    pods = [Pod("train-2", "Failed", message=KILLED, turn=0)]
    pods.append(Pod("publish-2", log=log(summary=trained[0]), turn=3))
    api.story = [Scene("FAILED", pods)]
    done = command("submit", FILE, "--json")
    assert json.loads(done.out)["model_hash"] == trained[0].model_hash
    assert "Site 'fr', in step train: Its container was killed" in done.error


def test_a_failure_in_set_up_names_party_and_cause_and_reaches_mlflow(api, command, store):
    error = log(error="it.csv has a bad cell. It is 'Ann'.", public="it.csv has a bad cell.")
    api.story = [Scene("FAILED", [Pod("register-3", "Failed", error)])]
    failed = command("submit", FILE)
    [run_id] = api.runs
    assert failed.code == 1
    assert "Site 'it', in step register: it.csv has a bad cell. It is 'Ann'." in failed.error
    assert f"--training-id {run_id}" in failed.error
    command("follow", run_id)
    reason = "Site 'it', in step register: it.csv has a bad cell."
    assert tracked(store, run_id) == [("FAILED", reason)]


def test_a_run_that_can_no_longer_finish_is_stopped_and_counts_as_failed(api, command, store):
    lost = Pod("weigh", "Failed", log(error="Round 1 needs 2", public="Round 1 needs 2"), turn=0)
    given_up = Pod("next-round", "Failed", log(error="Twice.", final=True), turn=2)
    api.story = [*[Scene("RUNNING", [lost])] * 4, Scene("RUNNING", [lost, given_up])]
    failed = command("submit", FILE)
    assert "in step weigh: Round 1 needs 2" in failed.error and "Twice." in failed.error
    [(status, reason)] = tracked(store, *api.runs)
    assert status == "FAILED" and "Round 1 needs 2" in reason


@pytest.mark.parametrize(
    ("message", "said"),
    [
        ("PodInitializing", "the Secret fedloom-it or"),
        ("ErrImagePull: not found", "ErrImagePull: not found"),
        ("Unschedulable: 1 Insufficient nvidia.com/gpu.", "Insufficient nvidia.com/gpu"),
    ],
)
def test_a_pod_that_does_not_start_is_named_after_a_minute(message, said, api, command, store):
    waiting = [Pod("announce-3", "Pending", "", message, 61), Pod("announce", "Pending", age=20)]
    cut_off = [Pod(pod.task, "Failed", message="Step exceeded its deadline") for pod in waiting]
    api.story = [*[Scene("RUNNING", waiting)] * 2, Scene("FAILED", cut_off, stopped=True)]
    failed = command("submit", FILE)
    assert "Site 'it', in step announce: its pod has not started" in failed.error
    assert said in failed.error and "Site 'de'" not in failed.error
    [(status, reason)] = tracked(store, *api.runs)
    assert status == "KILLED" and said in reason


def test_the_next_submit_ends_in_mlflow_what_nobody_followed_unless_it_was_resumed(
    api, command, store
):
    client = mlflow.MlflowClient(store)
    experiment = client.get_experiment_by_name("loans").experiment_id
    for training_id in ("march", "april"):
        client.create_run(experiment, tags={"fedloom.training_id": training_id})
    too_large = Scene("FAILED", message="workflow is longer than maximum allowed size.")
    for training_id, scene in [("march", Scene("RUNNING")), ("april", Scene("RUNNING"))] * 2:
        api.story = [scene]
        command("submit", FILE, "--no-wait", "--training-id", training_id)
    march, april, march_resumed, _ = api.runs
    api.scenes |= dict.fromkeys((march, april, march_resumed), too_large)

    assert "1 MiB" in command("follow", april).error
    command("submit", FILE, "--no-wait")
    assert tracked(store, "april") == [("RUNNING", None)]
    [(status, reason)] = tracked(store, "march")
    assert status == "FAILED" and "1 MiB" in reason


def test_an_unknown_run_is_refused(command):
    refused = command("follow", "nothing")
    assert refused.code == 2 and "404" in refused.error
