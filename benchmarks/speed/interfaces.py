"""Each way of calling fedloom, on a small job: cold steps, the runners and the MLflow model.

python -m benchmarks.speed.interfaces
"""

import contextlib
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.common import SMALL, heading, row, sized
from benchmarks.speed import federations
from benchmarks.speed.measuring import (
    ENVIRONMENT,
    FEDLOOM,
    median,
    process,
    process_seconds,
    seconds,
)
from fedloom.config import loading
from fedloom.exchange import keyring
from fedloom.exchange.address import Address
from fedloom.names import COORDINATOR
from fedloom.runners.folder import history_of

# What KFP's executor imports, and then the component's body.
COLD_STEP = """
import sys, types, kfp.dsl.executor_main
from fedloom.components import pod
pod.coordinate(sys.argv[1], types.SimpleNamespace(path=sys.argv[2]), 1)
"""


def cold_steps(folder: Path) -> None:
    torch = process_seconds([sys.executable, "-c", "import torch"], repeats=5)
    heading("Cold process", "Seconds", "Against import torch")
    row("import torch", torch, 1.0)
    row("fedloom --help", took := process_seconds([*FEDLOOM, "--help"], repeats=5), took / torch)
    people = federations.table(1000, 20).reset_index(names="id")
    sites = {f"s{n}": people.sample(600, random_state=n) for n in range(3)}
    file = federations.write(folder, sites, mode="hybrid", id="id", model="mlp")
    run = federations.started(file)
    settings = json.loads(file.read_text()) | {
        "exchange": run.federation.exchange,
        "mlflow": {"uri": f"sqlite:///{folder}/mlflow.db"},
        "coordinator": {"key": run.federation.coordinator.key},
        "sites": {name: {"key": site.key} for name, site in run.federation.sites.items()},
    }
    plan = {"federation": json.dumps(settings), "training_id": run.training_id, "run_id": ""}
    (folder / "plan").write_text(json.dumps(plan | {"ledger": "benchmark"}))
    env = {"_KFP_RUNTIME": "true", "FEDLOOM_KEY_DIR": str(run.key_folder)}
    for step in ("weigh", "aggregate", "route"):
        federations.advance(run, step, 1)
        commit = Path(run.party(COORDINATOR).box.store.address, Address(COORDINATOR, step, 1).path)

        def once(step: str = step, commit: Path = commit) -> float:
            commit.unlink(missing_ok=True)
            return process(
                [sys.executable, "-c", COLD_STEP, step, folder / "plan"], env=env
            ).seconds

        row(step, took := median(once, 5), took / torch)


def seconds_per_round(folder: Path) -> float:
    times = [entry.at for entry in history_of(folder).entries]
    return float(statistics.mean(np.diff(times[len(times) // 2 :])))  # once MLflow has started


def runners(folder: Path, rows: int, rounds: int) -> None:
    sites = {f"s{n}": federations.table(rows, 50, n) for n in range(3)}
    file = federations.write(
        folder, sites, model="mlp", rounds=rounds, exchange=str(folder / "exchange")
    )
    keyed = keyring.with_keys(loading.load(file), folder / "keys")
    keys = [f"--set=sites.{name}.key={site.key}" for name, site in keyed.sites.items()]
    keys.append(f"--set=coordinator.key={keyed.coordinator.key}")
    process([*FEDLOOM, "run", file, "--out", "embedded"], folder)
    roles = [["coordinate", str(file)], *(["site", str(file), name] for name in sites)]
    parties = [
        subprocess.Popen(
            [*FEDLOOM, *role, "--training-id=t", f"--out={n}", *keys],
            cwd=folder,
            env=ENVIRONMENT | {"FEDLOOM_KEY_DIR": str(folder / "keys")},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for n, role in enumerate(roles)
    ]
    if any([party.wait() for party in parties]):  # noqa: C419  all must end
        raise SystemExit("A resident party failed.")
    with mock.patch.dict("os.environ", FEDLOOM_KEY_DIR=str(folder / "keys")):
        embedded, resident = seconds_per_round(folder / "embedded"), seconds_per_round(folder / "0")
    row(f"3 sites of {rows:,} rows", embedded, resident, resident / embedded)


def whole_runs(folder: Path) -> None:
    import mlflow

    import fedloom

    sites = {f"s{n}": federations.table(1000, 20, n) for n in range(3)}
    file = federations.write(folder, sites, rounds=10)

    def afresh(train: Callable[[], object]) -> float:
        shutil.rmtree(folder / "runs", ignore_errors=True)
        return seconds(train)

    heading("3 sites of 1,000 rows, 10 rounds", "Seconds")
    row("fedloom run", median(lambda: afresh(lambda: process([*FEDLOOM, "run", file], folder)), 3))
    with contextlib.chdir(folder):
        row(
            "fedloom.run, called again",
            median(lambda: afresh(lambda: fedloom.run(file, sites=sites, quiet=True)), 5),
        )
        saved = str(next(folder.glob("runs/*/*/model")))
    models = [mlflow.pyfunc.load_model(saved), fedloom.load_model(saved)]
    heading("Seconds to predict", "The MLflow model", "fedloom.load_model")
    for count in (1, sized(100_000, 100)):
        rows = federations.table(count, 20).drop(columns="y")
        calls = (partial(seconds, partial(model.predict, rows)) for model in models)
        row(f"{count:,} rows", *(median(call, 5) for call in calls))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, name) for name in ("cold", "small", "large", "whole")]
        for folder in folders:
            folder.mkdir()
        cold_steps(folders[0])
        heading("Seconds a round", "Embedded", "Resident", "Ratio")
        runners(folders[1], 500, sized(100, 4))
        if not SMALL:
            runners(folders[2], 30_000, 12)
        whole_runs(folders[3])


if __name__ == "__main__":
    main()
