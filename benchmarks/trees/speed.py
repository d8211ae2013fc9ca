"""Whole processes that start from CSV files. On a busy machine only CPU seconds mean much."""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from benchmarks import datasets
from benchmarks.common import heading, row, sized
from benchmarks.speed import measuring
from benchmarks.trees import tables
from benchmarks.trees.quality import Dealt

_POOLED = """
import sys, lightgbm, pandas
rows = pandas.concat(pandas.read_csv(file, engine="pyarrow") for file in sys.argv[2:])
labels = rows.pop("y")
settings = {"objective": "binary", "verbose": -1, "num_threads": 1}
lightgbm.train(settings, lightgbm.Dataset(rows, labels)).save_model(sys.argv[1])
"""
# All parties in one process, whose time and memory are then the whole training's.
_FEDERATED = """
from pathlib import Path
from benchmarks.speed.measuring import own_peak
from fedloom.config import loading
from fedloom.runners import inline
inline.train(loading.load(Path("table.yaml")), Path("run"))
print(own_peak())
"""


def flower() -> None:
    heading("Credit default", "Rounds", "AUC", "Seconds", "CPU seconds")
    with tempfile.TemporaryDirectory() as scratch:
        folder = _written(Dealt.of(datasets.credit(), 0), Path(scratch), test="test.csv")
        peer = [measuring.ROOT / "benchmarks/peers/run", "flower-xgboost", folder]
        found = [float(x) for x in measuring.process([*peer, 40]).output.split()[-40:]]
        best = int(np.argmax(found)) + 1
        _, *times = _timed(lambda: measuring.process([*peer, best]))
        row("Flower, to its best round", best, f"{100 * max(found):.2f}", *times)
        command = [*measuring.FEDLOOM, "run", "table.yaml", "--json"]
        usage, *times = _timed(lambda: measuring.process(command, folder))
        summary = json.loads(usage.output)
        row(
            "fedloom run",
            summary["rounds"],
            f"{100 * summary['metrics']['test']['auc']:.2f}",
            *times,
        )


def large() -> None:
    import lightgbm

    import fedloom

    heading("Synthetic, 50 columns", "AUC", "Seconds", "CPU seconds", "Predict, CPU seconds", "MB")
    with tempfile.TemporaryDirectory() as scratch:
        dealt = Dealt.of(tables.synthetic(sized(1_428_572, 3000)), 0)
        folder, test = _written(dealt, Path(scratch)), dealt.test.drop(columns="y")
        files = sorted(folder.glob("site-*.csv"))
        row("The files", "", "", "", "", sum(file.stat().st_size for file in files) / 1e6)

        def scored(predict: Callable[[], object]) -> tuple[str, float]:
            started = time.process_time()
            found = predict()
            return f"{dealt.figure(None, found):.2f}", time.process_time() - started

        script = [sys.executable, "-c"]
        _, *times = _timed(lambda: measuring.process([*script, _POOLED, "model", *files], folder))
        pooled = lightgbm.Booster(model_file=folder / "model")
        auc, seconds = scored(lambda: pooled.predict(test, num_threads=1))
        row("LightGBM", auc, *times, seconds, "")
        usage, *times = _timed(lambda: measuring.process([*script, _FEDERATED], folder))
        model = fedloom.load_model(folder / "run")
        auc, seconds = scored(lambda: model.predict(test)["p_1"])
        row("fedloom", auc, *times, seconds, float(usage.output.split()[-1]))


def _written(dealt: Dealt, folder: Path, **keys: str) -> Path:
    import pyarrow.csv

    for name, rows in {**dealt.sites, "test": dealt.test}.items():
        ordered = pd.concat([rows.drop(columns="y"), rows["y"]], axis=1)
        table = pyarrow.Table.from_pandas(ordered, preserve_index=False)
        pyarrow.csv.write_csv(table, folder / f"{name}.csv")
    sites = {name: f"{name}.csv" for name in dealt.sites}
    document = {"name": "table", "label": "y", "sites": sites, **keys}
    (folder / "table.yaml").write_text(yaml.safe_dump(document))
    return folder


def _timed(run: Callable[[], measuring.Usage]) -> tuple[measuring.Usage, float, float]:
    """CPU seconds count only the descendants that were waited for."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    usage = run()
    return usage, usage.seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
