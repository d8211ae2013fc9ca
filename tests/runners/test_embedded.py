"""`fedloom.run` and `fedloom run`, with real worker processes and a real MLflow store."""

import json
import math
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import fedloom
from fedloom.config import loading
from fedloom.exchange import keyring
from fedloom.runners import embedded
from fedloom.runners.folder import history_of
from fedloom.runners.inline import train
from tests.support import commands, people
from tests.support.tracked import assert_tracked_once


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_any_number_of_workers_gives_the_weights_of_one_process(here, model):
    expected = train(people.federation("hybrid", model=model), here / "inline").model_hash
    for workers in (1, 3):
        result = fedloom.run(
            **people.keys("hybrid", model=model), workers=workers, out=f"by-{workers}"
        )
        assert result.model_hash == expected


def test_the_result_predicts_with_the_index_of_its_input(here):
    result = fedloom.run(**people.keys())
    rows = (
        people.population(20, seed=1)
        .drop(columns=["y", "id"])
        .set_axis(list("abcdefghijklmnopqrst"))
    )
    scores = result.predict(rows)
    assert scores.index.equals(rows.index)
    assert list(scores.columns) == ["prediction", "p_0", "p_1"]
    assert result.mlflow.model_uri == "models:/people/1"
    assert json.loads((result.folder / "summary.json").read_text()) == json.loads(
        result.model_dump_json()
    )


def test_the_default_folder_resumes_only_the_same_training(here):
    first, longer, shorter = (fedloom.run(**people.keys(rounds=n)) for n in (2, 3, 1))
    assert (longer.folder, longer.mlflow.run_id) == (first.folder, first.mlflow.run_id)
    assert (longer.rounds, shorter.rounds) == (3, 1)
    other_data = fedloom.run(**people.keys(sites=people.sites(table=people.population(seed=1))))
    assert len({first.folder, shorter.folder, other_data.folder}) == 3
    assert fedloom.load_model("runs/people").card.hash == other_data.model_hash


def test_the_figures_and_the_alias_follow_the_present_test_set(here, capsys):
    from mlflow import MlflowClient

    right = people.population(seed=1)
    wrong = right.assign(y=1 - right["y"])
    file, client = people.write(here, mlflow={"alias": "live"}), None

    def run(rows, **keys):
        nonlocal client
        if rows is not None:
            rows.to_csv("test.csv", index=False)
            keys["test"] = "test.csv"
        result = fedloom.run(file, out="out", **keys)
        client = client or MlflowClient(result.mlflow.tracking_uri)
        logged = client.get_run(result.mlflow.run_id).data.metrics
        return result, logged, (here / "out/report.html").read_text()

    first, _, page = run(wrong)
    old = first.metrics["test"]["auc"]
    about = client.get_model_version("people", "1").description
    assert old < 0.15 and first.mlflow.alias is None and "test set" in page

    assert "; test " in capsys.readouterr().err
    changed, logged, _ = run(right)
    assert "; test " not in capsys.readouterr().err
    assert changed.model_hash == first.model_hash
    assert changed.metrics["test"]["auc"] == pytest.approx(1 - old, abs=0.005)
    assert logged["best.test.auc"] == changed.metrics["test"]["auc"]
    assert math.isnan(logged["model/test_auc"])
    assert (changed.mlflow.model_uri, changed.mlflow.alias) == ("models:/people/1", "live")
    assert client.get_model_version("people", "1").description != about
    history = history_of(here / "out")
    assert history.summary.metrics == changed.metrics
    assert not any(history.test(round) for round in range(4))

    removed, logged, page = run(None)
    assert "test" not in removed.metrics and "test set" not in page
    assert math.isnan(logged["best.test.auc"])

    added, logged, _ = run(right, rounds=4, patience=0)
    assert logged["best.test.auc"] == added.metrics["test"]["auc"] > 0.85
    assert logged["model/test_auc"] > 0.85
    assert [round for round in range(5) if history_of(here / "out").test(round)] == [4]


def test_a_changed_pair_threshold_is_applied_to_a_finished_run(here):
    sites = people.sites()
    sites["c"] = sites["c"].assign(y=1 - sites["c"]["y"])
    keys = {"sites": sites, "weighting": "size"}
    assert not train(people.federation(**keys, pair_threshold=1e6), here).pairs
    assert train(people.federation(**keys, pair_threshold=0), here).pairs


def test_a_start_from_folder_that_holds_another_model_is_not_resumed(here):
    for seed in (0, 1):
        train(people.federation(seed=seed, rounds=1), here / f"seed-{seed}")
    (here / "seed-0").rename("start")
    federation = people.federation(start_from="start", rounds=1)
    first = embedded.default_folder(federation)
    train(federation, first)
    assert embedded.default_folder(federation) == first

    shutil.rmtree("start")
    assert embedded.default_folder(federation) == first
    (here / "seed-1").rename("start")
    assert embedded.default_folder(federation) != first
    with pytest.raises(fedloom.InputError, match="began with another model than start_from"):
        embedded.train(federation, first)


@pytest.mark.parametrize("shared", [True, False])
def test_check_says_whether_labels_are_shared(here, shared, monkeypatch):
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(here / "keys"))
    file = people.write(here, "vertical", share_labels=shared)
    places = {"coordinator": "coordinator"} | {name: f"sites.{name}" for name in people.SITES}
    keys = [f"--set={at}.key={keyring.make_key(name).public.text()}" for name, at in places.items()]
    said = commands.invoke("check", file, "--party", "b", *keys).out
    assert ("Labels are shared" in said, "Labels are not shared" in said) == (shared, not shared)


def test_a_site_that_hangs_or_dies_is_left_out_and_comes_back(here):
    def fit(model, data, site, round):
        if (site, round) == ("a", 1):
            time.sleep(600)
        if (site, round) == ("b", 2):
            os.kill(os.getpid(), signal.SIGKILL)

    sites = fedloom.run(**people.keys(training={"fit": fit}, deadline=5), workers=1).sites
    assert sites["a"].absences == {1: "it took longer than the deadline of 5 s"}
    assert list(sites["b"].absences) == [2]
    assert "its process died" in sites["b"].absences[2]
    assert sites["c"].absences == {}


def test_a_worker_that_dies_in_set_up_fails_the_run_and_does_not_hang_it(here):
    with pytest.raises(fedloom.FedloomError, match="coordinator failed in index: its process died"):
        fedloom.run(**people.keys(model=lambda: os._exit(3)))


def test_a_script_needs_no_main_guard(here):
    people.write(here)
    (here / "script.py").write_text(
        "import fedloom, torch\nprint('started')\n"
        "def model(inputs): print('noise'); return torch.nn.Linear(inputs, 1)\n"
        "print(fedloom.run('people.yaml', model=model).status)\n"
    )
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout == "started\nfinished\n", done.stderr


@pytest.mark.parametrize(
    ("mode", "stop"),
    [
        ("horizontal", signal.SIGKILL),
        pytest.param("horizontal", signal.SIGINT, marks=pytest.mark.integration),
        pytest.param("vertical", signal.SIGKILL, marks=pytest.mark.integration),
        pytest.param("hybrid", signal.SIGKILL, marks=pytest.mark.integration),
    ],
)
def test_a_killed_run_leaves_no_process_and_resumes_with_the_same_command(here, mode, stop):
    file = people.write(here, mode, rounds=30, patience=0, quorum=3)
    process = commands.start("run", file, "--json")
    commands.wait_for(
        lambda: list(here.glob("runs/*/*/exchange/*/*/coordinator/commits/record/000002")), process
    )
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(stop)
    stopped = commands.finish(process)
    assert stopped.code != 0
    assert "Traceback" not in stopped.error
    assert len(children) >= 2
    assert not [child for child in psutil.wait_procs(children, 30)[1] if child.status() != "zombie"]
    assert not list(here.glob("runs/*/*/summary.json"))

    resumed = commands.invoke("run", file, "--json")
    assert (
        json.loads(resumed.out)["model_hash"]
        == train(loading.load(file), here / "unbroken").model_hash
    )
    assert_tracked_once(f"sqlite:///{here}/mlflow.db", "people", rounds=30)


def test_a_notebook_trains_three_learning_rates_as_three_mlflow_runs(here):
    from jupyter_client.manager import run_kernel
    from mlflow import MlflowClient

    people.write(here)
    cell = """
import fedloom, pandas as pd, torch

def model(inputs):
    return torch.nn.Linear(inputs, 1)

sites = {name: pd.read_csv(f"{name}.csv") for name in "abc"}
for rate in (0.01, 0.03, 0.1):
    result = fedloom.run(
        name="rates", label="y", id="id", sites=sites, model=model, rounds=2,
        training={"learning_rate": rate},
    )
assert len(result.predict(sites["a"])) == 150
"""
    with run_kernel(cwd=str(here)) as kernel:
        reply = kernel.execute_interactive(cell, timeout=300, output_hook=lambda message: None)
    assert reply["content"]["status"] == "ok", reply["content"]
    client = MlflowClient(f"sqlite:///{here}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("rates").experiment_id])
    assert sorted(run.data.params["training.learning_rate"] for run in runs) == [
        "0.01",
        "0.03",
        "0.1",
    ]
