"""Default settings against pooled scikit-learn on tables, and on Fashion-MNIST round by round.

python -m benchmarks.defaults tables
python -m benchmarks.defaults fashion
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks import datasets
from benchmarks.common import heading, part_and_seeds, row, sized
from fedloom.config import loading
from fedloom.runners import inline
from fedloom.runners.folder import history_of


def correlated_categories() -> datasets.Table:
    """Made up: six columns of 30 categories, each mostly a copy of the one before."""
    rng, rows = np.random.default_rng(1), 3000
    codes = rng.integers(30, size=(6, rows))
    for column in range(1, 6):
        codes[column] = np.where(rng.random(rows) < 0.8, codes[column - 1], codes[column])
    y = np.take_along_axis(rng.normal(size=(6, 30)), codes, 1).sum(axis=0) + rng.normal(size=rows)
    table = pd.DataFrame(codes.T).map("k{}".format).add_prefix("code").assign(y=y)
    return datasets.Table({"all": table}, "y", "regression")


def wide() -> datasets.Table:
    """Made up: 600 columns that share ten factors."""
    rng, rows = np.random.default_rng(1), 2000
    x = rng.normal(size=(rows, 10)) @ rng.normal(size=(10, 600)) + rng.normal(size=(rows, 600))
    y = x @ rng.normal(size=600) + 20 * rng.normal(size=rows)
    return datasets.Table({"all": pd.DataFrame(x).add_prefix("x").assign(y=y)}, "y", "regression")


# fedloom's name for each table's metric, and scikit-learn's.
TABLES: dict[Callable[[], datasets.Table], tuple[str, str]] = {
    datasets.heart: ("accuracy", "accuracy"),
    datasets.penguins: ("accuracy", "accuracy"),
    datasets.credit: ("auc", "roc_auc"),
    datasets.breast_cancer: ("accuracy", "accuracy"),
    datasets.wine: ("r2", "r2"),
    datasets.diabetes: ("r2", "r2"),
    correlated_categories: ("r2", "r2"),
    wide: ("r2", "r2"),
}


def split(table: datasets.Table, seed: int) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """A quarter of each site is the test set. A table with no sites is cut in five, by label."""
    rng, sites = np.random.default_rng(seed), table.sites
    if len(sites) == 1:
        ordered = table.pooled.sort_values(table.label, kind="stable")
        parts = np.array_split(np.arange(len(ordered)), 5)
        sites = {f"site-{n}": ordered.iloc[rows] for n, rows in enumerate(parts)}
    shuffled = {name: rows.sample(frac=1, random_state=rng) for name, rows in sites.items()}
    test = pd.concat([rows[: len(rows) // 4] for rows in shuffled.values()])
    return {name: rows[len(rows) // 4 :] for name, rows in shuffled.items()}, test


def pooled(
    table: datasets.Table, sites: dict[str, pd.DataFrame], test: pd.DataFrame, scorer: str
) -> float:
    """scikit-learn is given all rows, also those that fedloom holds out."""
    encoder = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )
    learner = Ridge() if table.task == "regression" else LogisticRegression(max_iter=1000)
    rows = pd.concat(sites.values())
    model = make_pipeline(encoder, learner).fit(rows.drop(columns=table.label), rows[table.label])
    return float(get_scorer(scorer)(model, test.drop(columns=table.label), test[table.label]))


def tables(seeds: range) -> None:
    """In 8 rounds: by default, and with no row held out, which is what scikit-learn is given."""
    heading("Table", "Metric", "Default", "validation: 0", "Pooled", "Lowest trust")
    for source, (metric, scorer) in TABLES.items():
        table, results, trust = source(), [], 1.0
        for seed in seeds:
            sites, test = split(table, seed)
            keys = {
                "name": "table",
                "model": "linear",
                "label": table.label,
                "task": table.task,
                "seed": seed,
            }
            keys |= {"sites": sites, "test": test, "rounds": sized(8, 1)}
            figures = []
            for more in ({}, {"validation": 0}):
                with tempfile.TemporaryDirectory() as folder:
                    summary = inline.train(loading.load(keys=keys | more), Path(folder))
                figures.append(summary.metrics["test"][metric])
                trust = min(trust, *(site.trust for site in summary.sites.values()))
            results.append([*figures, pooled(table, sites, test, scorer)])
        row(source.__name__, metric, *(100 * np.array(results, float).mean(axis=0)), trust)


def fashion(seeds: range) -> None:
    """Ten sites, Dirichlet 0.5, a 784-200-200-10 mlp. Each seed deals the sites anew."""
    heading("Seed", "Test accuracy in round 1", "2", "3")
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            sites = datasets.write_fashion_sites(folder, seed)
            keys = {"name": "fashion", "model": {"type": "mlp", "hidden": [200, 200]}, "rounds": 3}
            keys |= {"seed": seed, "sites": sites, "test": folder / "test.npz"}
            inline.train(loading.load(keys=keys), folder / "run")
            models = [entry.record.model for entry in history_of(folder / "run").entries]
        row(seed, *(model.test["accuracy"] for model in models if model))


def main() -> None:
    part, seeds = part_and_seeds(__doc__)
    {"tables": tables, "fashion": fashion}[part](seeds)


if __name__ == "__main__":
    main()
