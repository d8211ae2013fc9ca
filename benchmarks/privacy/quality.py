"""Whole trainings under `privacy.epsilon`. No default was chosen on these tables."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch.nn import functional

import fedloom
from benchmarks import datasets
from benchmarks.common import heading, row, sized
from benchmarks.trees.tables import REPORTED, _of_r
from fedloom.config import loading
from fedloom.runners import inline
from fedloom.summary import Summary

TABLES: dict[str, Callable[[], datasets.Table]] = {
    "health insurance": partial(_of_r, "Ecdat", "HI", "whi", drop="wght"),
    "votes": partial(_of_r, "stevedata", "TV16", "votetrump", drop="uid"),
    "fertility": partial(_of_r, "AER", "Fertility2", "morekids"),
    "flights": REPORTED["flights"],
    "vocabulary": partial(_of_r, "carData", "GSSvocab", "vocab", "regression"),
    "diamonds": REPORTED["diamonds"],
}
_HEART_RANGES = {  # what a doctor would say without seeing the rows
    "age": [25, 80],
    "trestbps": [80, 200],
    "chol": [0, 500],
    "thalach": [60, 210],
    "oldpeak": [0, 5],
    "cp": [1, 2, 3, 4],
    "restecg": [0, 1, 2],
    **{name: [0, 1] for name in ("sex", "fbs", "exang")},
}


def train(folder: str, **keys: Any) -> Summary:
    os.environ["FEDLOOM_KEY_DIR"] = folder  # and so the ledgers
    return inline.train(loading.load(keys={"name": "study", **keys}), Path(folder, "run"))


def tables(draws: int) -> None:
    heading("Table", "Figure", "No noise", "Epsilon 1", "0.3")
    for name, load in list(TABLES.items())[: sized(None, 1)]:
        table = load()
        rows, figure = table.pooled.sample(frac=1, random_state=0), "r2"
        sites = {f"site-{n}": rows[n:20_000:5] for n in range(5)}
        keys = {
            "sites": sites,
            "test": rows[20_000:30_000],
            "label": table.label,
            "task": table.task,
        }
        keys |= {"model": "additive", "rounds": sized(20, 2)}
        if table.task == "classification":
            keys["classes"], figure = sorted(rows[table.label].unique().tolist()), "auc"

        def score(keys: dict[str, Any] = keys, figure: str = figure, **privacy: float) -> float:
            with tempfile.TemporaryDirectory() as folder:
                return 100 * (train(folder, privacy=privacy, **keys).metrics["test"][figure] or 0)

        noised = [np.mean([score(epsilon=e) for _ in range(draws)]) for e in (1, 0.3)]
        row(name, figure, *(f"{value:.2f}" for value in (score(), *noised)))


def heart(draws: int) -> None:
    """Rows, columns and split are FLamby's."""
    from sklearn.model_selection import train_test_split

    sites, tests = {}, []
    for name, frame in datasets.heart().sites.items():
        frame = frame.drop(columns=["slope", "ca", "thal"]).dropna()
        counts = frame["disease"].value_counts()
        strata = frame["disease"] if len(counts) > 1 and counts.min() > 2 else None
        sites[name], test = train_test_split(
            frame, test_size=1 - 0.66, train_size=0.66, random_state=43, stratify=strata
        )
        tests.append(test)
    keys: dict[str, Any] = {
        "sites": sites,
        "label": "disease",
        "classes": [0, 1],
        "model": "additive",
    }
    keys |= {"format": {"categories": ["cp", "restecg"]}, "rounds": sized(20, 2)}

    def score(**privacy: Any) -> float:
        with tempfile.TemporaryDirectory() as folder:
            train(folder, privacy=privacy, **keys)
            model = fedloom.load_model(folder + "/run")
            right = [pd.to_numeric(model.predict(x)["prediction"]) == x["disease"] for x in tests]
            return 100 * float(np.mean([x.mean() for x in right]))

    found = [score(epsilon=1, ranges=_HEART_RANGES) for _ in range(draws)]
    heading("Heart", "No noise", "Epsilon 1", "Its deviation", "Its lowest")
    row("mean site accuracy", score(), np.mean(found), np.std(found), min(found))


def scattered(images: np.ndarray) -> np.ndarray:
    """Local means of the pixels and of oriented filters' energy. Each image is scaled by itself."""
    y, x = torch.meshgrid(*[torch.arange(-4.0, 5)] * 2, indexing="ij")
    filters = []
    for width, angle in ((w, np.pi * k / 8) for w in (0.8, 1.6) for k in range(8)):
        along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        bell = torch.exp(-(along**2 + across**2 / 4) / (2 * width**2))
        for wave in (torch.cos(1.9 * along / width), torch.sin(1.9 * along / width)):
            filters.append(bell * (wave - (bell * wave).sum() / bell.sum()) / bell.sum())
    found = []
    for batch in torch.from_numpy(images).split(500):
        parts = functional.conv2d(batch, torch.stack(filters)[:, None], padding=4)
        maps = torch.cat([batch, torch.hypot(parts[:, ::2], parts[:, 1::2])], dim=1)
        found.append(functional.instance_norm(functional.avg_pool2d(maps, 4).sqrt(), eps=1e-4))
    return torch.cat(found).flatten(1).numpy()


def fashion(draws: int) -> None:
    (x, y), (test_x, test_y) = datasets.fashion(), datasets.fashion("t10k")
    x, parts = scattered(x), datasets.even(len(y), sized(10, 3), np.random.default_rng(0))
    heading("Fashion-MNIST at epsilon 3", "Accuracy", "CPU seconds")
    for draw in range(draws):
        with tempfile.TemporaryDirectory() as folder:
            np.savez(f"{folder}/test.npz", x=scattered(test_x), y=test_y)
            for n, rows in enumerate(parts):
                np.savez(f"{folder}/{n}.npz", x=x[rows], y=y[rows])
            files = {f"site-{n}": f"{folder}/{n}.npz" for n in range(len(parts))}
            keys: dict[str, Any] = {"sites": files}
            keys |= {"test": f"{folder}/test.npz", "classes": list(range(10)), "model": "linear"}
            start = time.process_time()
            summary = train(folder, privacy={"epsilon": 3}, rounds=sized(20, 1), **keys)
            row(
                f"draw {draw}",
                100 * (summary.metrics["test"]["accuracy"] or 0),
                time.process_time() - start,
            )


def step() -> None:
    from opacus import GradSampleModule
    from opacus.optimizers import DPOptimizer

    from fedloom.config.learning import Recipe
    from fedloom.data.schema import Target
    from fedloom.models.torch import sampling
    from fedloom.models.torch.building import Dense
    from fedloom.models.torch.examples import Examples
    from fedloom.models.torch.network import Network

    def cnn() -> nn.Module:
        first = nn.Conv2d(1, 16, 8, 2, 2), nn.Tanh(), nn.MaxPool2d(2, 1)
        second = nn.Conv2d(16, 32, 4, 2), nn.Tanh(), nn.MaxPool2d(2, 1), nn.Flatten()
        return nn.Sequential(*first, *second, nn.Linear(512, 32), nn.Tanh(), nn.Linear(32, 10))

    x, y = (torch.from_numpy(values[:6000]) for values in datasets.fashion())
    target, steps = Target(task="classification", classes=tuple("0123456789")), sized(16, 2)

    def ours(module: nn.Module) -> None:
        module.to(memory_format=torch.channels_last)  # as `build` does
        plan = sampling.Sampling(
            1 / 16, steps, 1, len(y) / 16, 1, 1, Recipe(momentum=None, clip=0), 1
        )
        rows = Examples.of(x, y.double().numpy(), 10)
        sampling.fit(Network(module, target), rows, plan, round=1, key=bytes(32))

    def theirs(module: nn.Module) -> None:
        wrapped, plain = GradSampleModule(module), torch.optim.SGD(module.parameters(), 0.05)
        optimizer = DPOptimizer(plain, noise_multiplier=1, max_grad_norm=1, expected_batch_size=375)
        for _ in range(steps):
            rows = torch.rand(len(y)) < 1 / 16
            functional.cross_entropy(wrapped(x[rows]), y[rows]).backward()
            optimizer.step()
            optimizer.zero_grad()

    def milliseconds(fit: Any, module: nn.Module) -> float:
        start = time.process_time()
        fit(module)
        return 1000 * (time.process_time() - start) / steps

    heading("A step on 375 images", "CPU ms", "In Opacus alone")
    models = {"linear": lambda: Dense([784, 10]), "mlp": lambda: Dense([784, 32, 10]), "CNN": cnn}
    for name, build in models.items():
        times = [[milliseconds(fit, build()) for fit in (ours, theirs)] for _ in range(5)]
        row(name, *np.min(times, axis=0))
