"""Scores on a test set of 30%: AUC for two classes, accuracy for more, and R2."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics

import fedloom
from benchmarks import datasets
from benchmarks.common import heading, row
from benchmarks.trees.tables import REPORTED, TUNED
from fedloom.config import loading
from fedloom.runners import inline

SMALL = 2000  # rows


@dataclass(frozen=True)
class Dealt:
    table: datasets.Table
    sites: dict[str, pd.DataFrame]
    test: pd.DataFrame
    seed: int

    @classmethod
    def of(cls, table: datasets.Table, seed: int) -> Dealt:
        """Each class, or fifth of the label's range, is shared out by a Dirichlet draw of 0.5."""
        rng = np.random.default_rng(seed)
        rows = table.pooled.sample(frac=1, random_state=rng)
        test, rows = rows[: len(rows) * 3 // 10], rows[len(rows) * 3 // 10 :]
        labels = rows[table.label]
        if table.task == "regression":
            labels = labels.rank(method="first") * 5 // (len(rows) + 1)
        parts = datasets.skewed(pd.factorize(labels)[0], 5, 0.5, rng)
        return cls(table, {f"site-{n}": rows.iloc[p] for n, p in enumerate(parts)}, test, seed)

    def figure(self, predicted: Any, second_class: Any = None) -> float:
        truth = self.test[self.table.label]
        if self.table.task == "regression":
            return 100 * float(metrics.r2_score(truth, predicted))
        if truth.nunique() == 2:
            return 100 * float(metrics.roc_auc_score(truth, second_class))
        return 100 * float(np.mean(truth.astype(str).to_numpy() == np.asarray(predicted, str)))

    def federated(self, *stops: int, **keys: object) -> list[float]:
        """The published model's figure at each limit of rounds. Each goes on from the last."""
        keys = {"name": "table", "label": self.table.label, "task": self.table.task} | keys
        keys |= {"sites": self.sites, "seed": self.seed}
        figures = []
        with tempfile.TemporaryDirectory() as folder:
            for rounds in stops:
                inline.train(loading.load(keys=keys | {"rounds": rounds}), Path(folder))
                found = fedloom.load_model(folder).predict(self.test)
                figures.append(self.figure(found["prediction"], found.iloc[:, -1]))
        return figures

    def pooled(self) -> float:
        """LightGBM is given all rows, also those that fedloom holds out."""
        rows = pd.concat([*self.sites.values(), self.test], ignore_index=True)
        labels, count = rows.pop(self.table.label), len(rows) - len(self.test)
        words = rows.select_dtypes(exclude=["number", "bool"]).columns
        rows = rows.astype(dict.fromkeys(words, "category")).set_axis(range(rows.shape[1]), axis=1)
        regression = self.table.task == "regression"
        kind = lightgbm.LGBMRegressor if regression else lightgbm.LGBMClassifier
        model: Any = kind(verbose=-1, n_jobs=1).fit(rows[:count], labels[:count])
        second_class = None if regression else model.predict_proba(rows[count:])[:, -1]
        return self.figure(model.predict(rows[count:]), second_class)


def scores(names: list[str], seeds: range) -> None:
    heading("Table", "Rows", "Columns", "Classes", "10", "20", "40 rounds", "LightGBM", "Linear")
    for name in names:
        table, found = (TUNED | REPORTED)[name](), []
        count, columns = table.pooled.shape
        for seed in seeds:
            dealt = Dealt.of(table, seed)
            linear = dealt.federated(20, model="linear") if count < SMALL else [np.nan]
            found.append([*dealt.federated(10, 20, 40, model="trees"), dealt.pooled(), *linear])
        classes = "" if table.task == "regression" else table.pooled[table.label].nunique()
        figures = (f"{x:.2f}".replace("nan", "") for x in np.mean(found, axis=0))
        row(name, f"{count:,}", columns - 1, classes, *figures)


def mislabelled(names: list[str], seeds: range) -> None:
    heading("Table", "The sound sites alone", "Shuffled labels", "Reversed labels")
    for name in names:
        table, found = (TUNED | REPORTED)[name](), []
        for seed in seeds:
            dealt, rng = Dealt.of(table, seed), np.random.default_rng(seed)
            labels = table.pooled[table.label]
            distinct = np.unique(labels)
            opposite = dict(zip(distinct, np.roll(distinct, 1), strict=True))
            sound = dict(list(dealt.sites.items())[2:])
            cases: list[dict[str, pd.DataFrame]] = [{}, {}, {}]
            for site, rows in list(dealt.sites.items())[:2]:
                own = rows[table.label]
                turned = (
                    2 * labels.mean() - own if table.task == "regression" else own.map(opposite)
                )
                cases[1][site] = rows.assign(**{table.label: rng.choice(labels, len(rows))})
                cases[2][site] = rows.assign(**{table.label: turned})
            found.append(
                [replace(dealt, sites=sound | x).federated(20, model="trees")[0] for x in cases]
            )
        row(name, *(f"{x:.2f}" for x in np.mean(found, axis=0)))
