"""Trainings on a real backend, longest first. `make test-cluster` runs them."""

import json
import re

import pytest

import fedloom
from fedloom.config import loading
from fedloom.kubeflow import sizing
from tests.support import commands, loans
from tests.support.kfp_cluster import until

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(2400)]
TWO = {"de": {}, "it": {}}
NOWHERE = {"node_selector": {"fedloom/check": "no-such-node"}}
RUNNERS = ["stepwise", "resident"]


def estimate(training, runner):
    federation = loading.load(training.file)
    if runner == "stepwise":
        return sizing.stepwise(federation)
    return sizing.resident(federation, federation.members)


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_site_whose_container_is_killed_is_absent(runner, training):
    training.write({"de": {}, "fr": {}, "it": {"env": {"FAULT": "kill"}}}, faults=True, rounds=1)
    ended = training.submit("--runner", runner, "--json")
    assert ended.code == 0
    assert json.loads(ended.out)["sites"]["it"]["rounds_absent"] == [1]
    kills = len(re.findall(r"Site 'it'.*Its container was killed", ended.error))
    assert kills == 2 or (kills, runner) == (1, "resident")  # which only the backend can retry
    assert training.tracked() == [("FINISHED", None)]


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_training_gives_the_embedded_model_and_is_as_large_as_estimated(runner, training, here):
    training.write(TWO, rounds=2)
    ended = training.submit("--runner", runner, "--out", here / "results")
    assert ended.code == 0
    assert "round 2 of 2" in ended.error and "Finished after 2 rounds" in ended.out

    loans.embedded(here / "embedded")
    ours, expected = (
        fedloom.load_model(folder).predict(loans.table(500))["p_yes"].to_numpy()
        for folder in (here / "results", here / "embedded/out")
    )
    assert ours == pytest.approx(expected, abs=1e-4)  # the cluster may have other processors
    assert training.tracked() == [("FINISHED", None)]
    print(f"{training.size():,} bytes in Argo, beside", estimate(training, runner))
    assert len(training.objects("pods")) == estimate(training, runner).pods
    assert 0.7 < training.size() / estimate(training, runner).bytes < 1.05


def test_a_lost_quorum_ends_the_run_after_two_tries(training):
    training.write({"de": {}, "it": {"env": {"FAULT": "raise"}}}, faults=True, rounds=6)
    ended = training.submit()
    assert ended.code == 1
    assert "Round 1 needs 2 of 2 sites" in ended.error and "failed twice" in ended.error
    pods = training.objects("pods")
    tasks = [pod["metadata"]["annotations"]["workflows.argoproj.io/node-name"] for pod in pods]
    assert len([task for task in tasks if re.search(r"\.weigh(\(\d+\))?\.executor", task)]) == 2
    [(status, reason)] = training.tracked()
    assert status == "FAILED" and "Site 'it' is left out" in reason


def test_a_hundred_sites_run_resident_and_get_all_their_pods(training):
    sites = {f"site-{number}": NOWHERE for number in range(100)}  # they would need 40 GB
    training.write(sites)
    run_id = training.start()

    def parties():
        return [
            pod for pod in training.objects("pods") if "fedloom/role" in pod["metadata"]["labels"]
        ]

    until(lambda: len(parties()) == 101 or training.has_ended(run_id))
    assert len(parties()) == 101
    assert 0.7 < training.size() / estimate(training, "resident").bytes < 1.05
    training.api.terminate(run_id)


def test_a_stuck_run_does_not_hold_back_its_schedule(training):
    if training.api.version() < (2, 17):
        pytest.skip("Before KFP 2.17, only a pod that has found a node has a time limit.")
    training.write({"de": NOWHERE})
    training.start("--cron", "* * * * *", "--time-limit", "60")
    until(lambda: len(training.objects("workflows")) >= 2)
    ended = training.follow(
        training.objects("workflows")[0]["metadata"]["labels"]["pipeline/runid"]
    )
    assert "passed its time limit of 60 s" in ended.error
    assert training.tracked()[0][0] == "FAILED"


def test_one_mistyped_path_ends_a_resident_run_that_nobody_follows(training):
    training.write(TWO)
    run_id = training.start("--runner", "resident", "--set", "sites.it.data=/etc/mistyped.csv")
    until(lambda: training.has_ended(run_id))  # `wait` is an hour
    [(status, reason)] = training.tracked()
    assert status == "FAILED" and "mistyped.csv" in reason
    assert re.search(r"Site 'it': .*mistyped\.csv", training.follow(run_id).error)


def test_the_next_submit_tells_mlflow_of_a_failure_in_set_up(training):
    training.write(TWO)
    run_id = training.start("--set", "sites.it.data=/etc/mistyped.csv")
    until(lambda: training.has_ended(run_id))
    training.api.terminate(training.start())
    [(status, reason)] = training.tracked()
    assert status == "FAILED" and re.match(r"Site 'it', in step register: .*mistyped", reason)


def test_pods_that_cannot_start_are_named_and_a_stopped_run_is_killed(training):
    sites = {"de": {}, "fr": {"image": "localhost/fedloom-missing:1"}, "it": {"gpu": 64}}
    training.write(sites, without_secret=["de"])
    causes = {"de": f"Secret fedloom-{training.name}-de", "fr": "Image", "it": "nvidia.com/gpu"}
    process, said = commands.start(*training.options()), ""
    while not all(re.search(f"Site '{site}'.*{why}", said) for site, why in causes.items()):
        said += process.stderr.readline()
        assert process.poll() is None, said
    training.api.terminate(re.search(r"fedloom follow (\S+)", said)[1])
    assert "The run was stopped" in commands.finish(process).error
    [(status, reason)] = training.tracked()
    assert status == "KILLED" and "nvidia.com/gpu" in reason
