"""A bank and a partner without labels: a whole training, private matching, and scoring one ID.

python -m benchmarks.speed.two_companies training
python -m benchmarks.speed.two_companies matching 100000 1000000
python -m benchmarks.speed.two_companies scoring
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import fedloom
from benchmarks.common import heading, row, sized
from benchmarks.speed import federations
from benchmarks.speed.measuring import FEDLOOM, own_peak, process, seconds
from fedloom.config import loading
from fedloom.exchange import keyring
from fedloom.runners import inline
from fedloom.runners.folder import EmbeddedRun
from fedloom.steps.perform import perform


def write(folder: Path, ids: int, columns: int, **keys: Any) -> Path:
    table = federations.table(ids, columns)
    table = table.copy().assign(id=[f"c{n}" for n in range(10**9, 10**9 + ids)])
    names = [f"x{n}" for n in range(columns)]
    sites = {"bank": table[["id", "y", *names[::2]]], "partner": table[["id", *names[1::2]]]}
    file = federations.write(folder, sites, mode="vertical", id="id", **keys)
    settings = json.loads(file.read_text())
    del settings["model"]
    file.write_text(json.dumps(settings))
    return file


def training(folder: Path) -> None:
    heading("Coordinator", "Seconds", "Held-out AUC")
    file = write(folder, sized(100_000, 500), sized(330, 6))
    for name, more in (("a third party", []), ("the bank", ["--set=coordinator.site=bank"])):
        done = process([*FEDLOOM, "run", file, "--json", *more], folder)
        row(name, done.seconds, 100 * json.loads(done.output)["metrics"]["validation"]["auc"])


def step(run: EmbeddedRun, name: str, party: str) -> tuple[float, float]:
    before = time.process_time()
    perform(name, run.party(party))
    return time.process_time() - before, own_peak()


def curve(count: int) -> float:
    from nacl.bindings import crypto_scalarmult

    before, key, point = time.process_time(), os.urandom(32), os.urandom(32)
    for _ in range(count):
        crypto_scalarmult(key, point)
    return time.process_time() - before


def written(folder: Path, ids: int) -> EmbeddedRun:
    return federations.started(write(folder, ids, 2))


def matching(folder: Path, ids: int) -> None:
    """From the files to the map of samples, a process for each site."""
    with ProcessPoolExecutor(1) as pool:  # so that the tables are no part of the peak
        run = pool.submit(written, folder, ids).result()
    federations.advance(run, "register", 0)
    with ProcessPoolExecutor(2) as pool:
        share = min(2 * ids, 200_000)  # of a site's multiplications
        began = time.perf_counter()
        bare_cpu = sum(pool.map(curve, [share] * 2)) * 2 * ids / share
        bare, began = (time.perf_counter() - began) * 2 * ids / share, time.perf_counter()
        used = [
            usage
            for name in ("register", "match", "index")
            for usage in pool.map(
                partial(step, run, name),
                ["coordinator"] if name == "index" else run.federation.sites,
            )
        ]
        wall, (times, peaks) = time.perf_counter() - began, np.array(used).T
    row(f"{ids:,}", wall, bare, wall / bare, times.sum() / bare_cpu, peaks.max())


def scoring(folder: Path) -> None:
    os.environ["FEDLOOM_KEY_DIR"] = str(folder / "keys")
    ids = sized(100_000, 500)
    file = write(folder, ids, 20, share_models=False, exchange=str(folder / "run/exchange"))
    keyed = keyring.with_keys(loading.load(file), folder / "keys")
    settings = json.loads(file.read_text()) | {"coordinator": {"key": keyed.coordinator.key}}
    settings["sites"] = {name: {"key": x.key, "data": x.data} for name, x in keyed.sites.items()}
    file.write_text(json.dumps(settings))
    inline.train(loading.load(file), folder / "run")
    lines = (folder / "bank.csv").read_text().splitlines(keepends=True)
    (one := folder / "one.csv").write_text("".join(lines[:2]))
    (many := folder / "many.csv").write_text("".join(lines[:10_001]))
    site = [*FEDLOOM, "site", str(file), "--training-id=run"]
    heading(f"With {ids:,} IDs at the partner", "Seconds")
    serve = [*site, "partner", "--serve", f"--data={folder / 'partner.csv'}"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as partner:
        try:
            row("The partner starts", seconds(lambda: partner.stdout and partner.stdout.readline()))
            bank = fedloom.scorer(file, "bank", "run")
            times = [seconds(lambda: bank.score(one)) for _ in range(21)]
            row("One ID, from Python: the first", times[0])
            row("One ID, from Python: later", statistics.median(times[1:]))
            commands = ([*site, "bank", f"--score={n}", f"--data={one}"] for n in range(5))
            cold = statistics.median(process(x, folder, os.environ).seconds for x in commands)
            row("One ID, as a command of its own", cold)
            row(f"{min(ids, 10_000):,} IDs, from Python", seconds(lambda: bank.score(many)))
        finally:
            partner.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["training", "matching", "scoring"])
    parser.add_argument("ids", type=int, nargs="*", default=[10**6])
    options = parser.parse_args()
    if options.part == "matching":
        heading("IDs a site", "Seconds", "Bare curve", "Ratio", "Ratio of CPU time", "Peak MB")
    for ids in sized(options.ids, [1000]):
        with tempfile.TemporaryDirectory() as folder:
            parts = {
                "training": training,
                "matching": partial(matching, ids=ids),
                "scoring": scoring,
            }
            parts[options.part](Path(folder))  # type: ignore[operator]


if __name__ == "__main__":
    main()
