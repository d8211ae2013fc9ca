"""Vertical mode with default settings, against the pooled table and against late fusion.

python -m benchmarks.routing tables
python -m benchmarks.routing fashion
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fedloom
from benchmarks import datasets
from benchmarks.common import heading, part_and_seeds, row, sized
from fedloom.config import loading
from fedloom.models.predictor import Predictor
from fedloom.runners import inline
from fedloom.summary import Summary

ROUNDS = sized(15, 2)
IMAGES = sized(20_000, 500)


def trained(folder: str, **keys: object) -> tuple[Predictor, Summary]:
    summary = inline.train(
        loading.load(keys={"name": "routing", "model": "linear", "rounds": ROUNDS, **keys}),
        Path(folder),
    )
    return fedloom.load_model(folder), summary


def reference(rows: pd.DataFrame, labels: pd.Series, test: pd.DataFrame, task: str) -> np.ndarray:
    """scikit-learn's class probabilities, or values."""
    learner = Ridge() if task == "regression" else LogisticRegression(max_iter=2000)
    model = make_pipeline(StandardScaler(), learner).fit(rows, labels)
    return np.asarray((model.predict if task == "regression" else model.predict_proba)(test))


def score(predicted: np.ndarray, truth: np.ndarray, task: str = "classification") -> float:
    if task == "regression":
        return float(np.abs(predicted - truth).mean())
    classes = predicted.argmax(axis=1) if predicted.ndim > 1 else predicted
    return 100 * float((classes == truth).mean())


def without_routing(alone: list[np.ndarray], truth: np.ndarray, task: str) -> list[float]:
    """The best single site and the best late fusion, both chosen with the test labels in sight."""
    if task == "regression":
        mean = np.mean(alone)
        summed = mean + np.sum(np.subtract(alone, mean), axis=0)
    else:
        summed = np.log(np.add(alone, 1e-30)).mean(axis=0)
    fusions, best = [np.mean(alone, axis=0), summed], min if task == "regression" else max
    return [best(score(p, truth, task) for p in group) for group in (alone, fusions)]


def table(data: datasets.Table, seed: int) -> list[float]:
    rows = data.pooled.sample(frac=1, random_state=seed).reset_index(names="id")
    test, train = rows[: len(rows) // 4], rows[len(rows) // 4 :]
    features = list(data.pooled.columns.drop(data.label))
    groups = [list(group) for group in np.array_split(features, 8)]
    sites = {f"site-{n}": train[["id", *group, data.label]] for n, group in enumerate(groups)}
    with tempfile.TemporaryDirectory() as folder:
        keys = {
            "mode": "vertical",
            "id": "id",
            "label": data.label,
            "task": data.task,
            "seed": seed,
        }
        model, summary = trained(folder, sites=sites, **keys)
        joint = model.predict({name: test[site.columns] for name, site in sites.items()})
    truth = test[data.label].to_numpy()
    *alone, pooled = (
        reference(train[g], train[data.label], test[g], data.task) for g in [*groups, features]
    )
    ours = score(joint["prediction"].to_numpy(), truth, data.task)
    return [
        *without_routing(alone, truth, data.task),
        ours,
        score(pooled, truth, data.task),
        summary.rounds,
    ]


def credit(seed: int) -> list[float]:
    """FATE's files, the host's shuffled. AUC on a quarter of the IDs, which no site trains on."""
    folder = datasets.TABLES / "fate_default_credit"
    guest, host = (
        pd.read_csv(folder / f"default_credit_hetero_{n}.csv") for n in ("guest", "host")
    )
    host = host.sample(frac=1, random_state=seed)
    tested = guest["id"].sample(frac=0.25, random_state=seed)
    train, test = (
        {
            name: rows[rows["id"].isin(tested) == chosen]
            for name, rows in (("guest", guest), ("host", host))
        }
        for chosen in (False, True)
    )
    with tempfile.TemporaryDirectory() as scratch:
        keys = {"mode": "vertical", "id": "id", "label": "y", "share_labels": True, "seed": seed}
        model, summary = trained(scratch, sites=train, **keys)
        ours = model.predict(test)["p_1"]
    own = [part["guest"] for part in (train, test)]
    joined = [part["guest"].merge(part["host"], on="id") for part in (train, test)]
    alone, pooled = (
        reference(
            fit.drop(columns=["id", "y"]), fit["y"], new.drop(columns=["id", "y"]), "classification"
        )[:, 1]
        for fit, new in (own, joined)
    )
    alone, ours, pooled = (
        100 * roc_auc_score(test["guest"]["y"], p) for p in (alone, ours, pooled)
    )
    return [alone, np.nan, ours, pooled, summary.rounds]


def fashion(share: float, seed: int) -> list[float]:
    """Four sites, each with a quadrant of `share` of the images. The references are mlps too."""
    rng = np.random.default_rng(seed)
    (x, y), (test_x, truth) = datasets.fashion(), datasets.fashion("t10k")
    chosen = rng.choice(len(y), IMAGES, replace=False)
    views = [np.s_[:, 0, top : top + 14, left : left + 14] for top in (0, 14) for left in (0, 14)]
    held = [chosen[rng.random(IMAGES) < share] for _ in views]
    with tempfile.TemporaryDirectory() as scratch:

        def saved(name: str, **arrays: Any) -> str:
            np.savez(f"{scratch}/{name}.npz", **arrays)
            return f"{scratch}/{name}.npz"

        def by_itself(name: str, rows: np.ndarray, view: Any) -> np.ndarray:
            sites = {"one": saved("one", x=x[rows][view], y=y[rows])}
            model, _ = trained(
                f"{scratch}/{name}", sites=sites, model="mlp", seed=seed, weighting="size"
            )
            return np.asarray(model.predict(test_x[view]).filter(like="p_"))

        sites = {
            f"q{n}": saved(f"q{n}", x=x[r][views[n]], y=y[r], id=r) for n, r in enumerate(held)
        }
        tests = {
            f"q{n}": saved(f"t{n}", x=test_x[v], id=np.arange(len(truth)))
            for n, v in enumerate(views)
        }
        keys = {"mode": "vertical", "id": "id", "model": "mlp", "seed": seed}
        model, summary = trained(f"{scratch}/joint", sites=sites, **keys)
        ours = score(model.predict(tests)["prediction"].to_numpy(), truth)
        alone = [by_itself(f"alone-{n}", rows, views[n]) for n, rows in enumerate(held)]
        pooled = by_itself("pooled", np.unique(np.concatenate(held)), np.s_[:, 0])
    return [
        *without_routing(alone, truth, "classification"),
        ours,
        score(pooled, truth),
        summary.rounds,
    ]


def main() -> None:
    part, seeds = part_and_seeds(__doc__)
    cases = {
        "tables": {
            "breast cancer, 8 sites, linear": lambda seed: table(datasets.breast_cancer(), seed),
            "digits, 8 sites, linear": lambda seed: table(datasets.digits(), seed),
            "diabetes, 8 sites, linear (MAE)": lambda seed: table(datasets.diabetes(), seed),
            "default_credit, 2 sites, linear (AUC)": credit,
        },
        "fashion": {
            "Fashion-MNIST quadrants, mlp": lambda seed: fashion(1.0, seed),
            "the same, each site with 60% of the IDs": lambda seed: fashion(0.6, seed),
        },
    }
    heading("Data", "Best site", "Best late fusion", "fedloom", "Pooled", "Rounds")
    for name, case in cases[part].items():
        row(name, *np.mean([case(seed) for seed in seeds], axis=0))


if __name__ == "__main__":
    main()
