"""The Fashion-MNIST job as a whole process, taking turns with any peers that run the same job.

python -m benchmarks.speed.fashion DATA --model mlp --peer 'Flower=COMMAND'

DATA holds site-00.npz to site-09.npz and test.npz; if it does not exist, it is written. A peer's
command is given --data, --model and --rounds, and must end its output with its test accuracy.
"""

import argparse
import json
import shlex
import shutil
import statistics
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks import datasets
from benchmarks.common import heading, row, sized
from benchmarks.speed.measuring import FEDLOOM, process

MODELS = {
    "mlp": ({"type": "mlp", "hidden": [200, 200]}, 20),
    "cnn": (f"{Path(__file__).with_name('fashion_cnn.py')}:build", 5),
}


def job(data: Path, model: str) -> dict[str, object]:
    return {
        "name": "fashion",
        "model": MODELS[model][0],
        "patience": 0,
        "validation": 0,
        "test": str(data / "test.npz"),
        "training": {"epochs": 1, "batch_size": 64, "optimizer": "sgd", "learning_rate": 0.05},
        "sites": {file.stem: str(file) for file in sorted(data.glob("site-*.npz"))},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=lambda path: Path(path).absolute())
    parser.add_argument("--model", choices=list(MODELS), default="mlp")
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--new-store", action="store_true", help="also time a first run ever")
    options = parser.parse_args()
    if not options.data.exists():
        datasets.write_fashion_sites(options.data, seed=0)
    folder = Path(tempfile.mkdtemp())
    (folder / "fashion.yaml").write_text(json.dumps(job(options.data, options.model)))

    def ours(
        rounds: int, *, new_store: bool = False, settings: Sequence[str] = ()
    ) -> tuple[float, float]:
        shutil.rmtree(folder / "runs", ignore_errors=True)
        if new_store:
            (folder / "mlflow.db").unlink(missing_ok=True)
        done = process(
            [*FEDLOOM, "run", "fashion.yaml", "--json", f"--set=rounds={rounds}", *settings], folder
        )
        return done.seconds, json.loads(done.output)["metrics"]["test"]["accuracy"]

    def theirs(command: str, rounds: int) -> tuple[float, float]:
        given = ["--data", options.data, "--model", options.model, "--rounds", rounds]
        try:
            done = process([*shlex.split(command), *given])
        except SystemExit:  # one peer now and then crashes as it exits
            done = process([*shlex.split(command), *given])
        return done.seconds, float(done.output.split()[-1])

    runners: dict[str, Callable[[int], tuple[float, float]]] = {"fedloom": ours}
    if options.new_store:
        runners["fedloom, new MLflow store"] = partial(ours, new_store=True)
    if options.model == "mlp":
        own = f"--set=model={Path(__file__).with_name('fashion_mlp.py')}:Perceptron"
        runners["fedloom, with a forward of the user's own"] = partial(ours, settings=[own])
    for name, _, command in (peer.partition("=") for peer in options.peer):
        runners[name] = partial(theirs, command)
    for run in sized(list(runners.values()), []):
        run(1)  # to warm the caches
    rounds = sized(MODELS[options.model][1], 1)
    results = [
        {name: run(rounds) for name, run in runners.items()}
        for _ in range(sized(options.repeats, 1))
    ]
    medians = {name: statistics.median(result[name][0] for result in results) for name in runners}
    heading("", "Seconds", "Each run", "Against fedloom", "Accuracy")
    for name, median in medians.items():
        each = ", ".join(f"{result[name][0]:.1f}" for result in results)
        row(name, median, each, median / medians["fedloom"], f"{results[0][name][1]:.4f}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
