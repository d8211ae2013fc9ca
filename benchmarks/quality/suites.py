"""What is measured. A suite gives, for one seed, each case's name and a function that runs it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.stats import spearmanr

from benchmarks import datasets
from benchmarks.common import sized
from benchmarks.quality import cases, timing
from benchmarks.quality.trial import Outcome, Trial, run
from fedloom.methods.weighting.rating import SUSPECT

Figures = dict[str, float]
Cases = Iterator[tuple[str, Callable[[], Figures]]]

SKEWS = {"even": None, "Dirichlet 0.5": 0.5, "Dirichlet 0.1": 0.1}
BAD_SHARE = 0.4
_SINGLE = {"weighting": "size", "privacy": {"secure_aggregation": False}}  # they read each update
BASELINES: dict[str, dict[str, Any]] = {
    "FedAvg": {"weighting": "size"},
    "literal": {"weighting": "ablation"},
    "median": {**_SINGLE, "aggregation": "median"},
    "trimmed": {**_SINGLE, "aggregation": {"type": "trimmed_mean", "share": BAD_SHARE}},
    "Krum": {**_SINGLE, "aggregation": {"type": "multi_krum", "share": BAD_SHARE}},
}
_WITH_SITES = ("heart", "credit", "wine", "penguins")
_TABLES = (*_WITH_SITES, "digits", "breast_cancer", "diabetes", "iris", "cultivars")


def clean(seed: int) -> Cases:
    """Sound sites only."""
    model = ("linear", "mlp")[seed % 2]
    table = partial(cases.table, seed=seed, model=model)
    credit = datasets.credit()
    trials = {
        **{name: table(getattr(datasets, name)()) for name in _WITH_SITES},
        "heart, labels unrelated": table(cases.unrelated(datasets.heart(), seed)),
        "credit, labels unrelated": table(
            cases.unrelated(cases.dealt(credit, [5000, 1000, 300, 150, 150], seed), seed)
        ),
        "credit, 5 sites with two dozen positives": table(cases.dealt(credit, [160] * 5, seed)),
        "the same, and one of 5,000 rows": table(cases.dealt(credit, [5000, *[160] * 5], seed)),
        "Fashion-MNIST, Dirichlet 0.1": cases.images(seed, alpha=0.1, model=model),
        "digits, hybrid": cases.hybrid(seed),
    }
    for name, trial in trials.items():
        yield name, partial(_cost_of_rating, trial)


def warm(seed: int) -> Cases:
    """Ten trainings in a row, each from the model of the last."""
    model = ("linear", "mlp")[seed % 2]
    trials = {
        "heart": cases.table(datasets.heart(), seed, model=model),
        "Fashion-MNIST, Dirichlet 0.5": cases.images(seed, alpha=0.5, model=model),
    }
    for name, trial in trials.items():
        yield (
            f"ten warm starts: {name}",
            partial(_cost_of_rating, trial, starts=sized(10, 2), rounds=5),
        )


def cuts(seed: int) -> Cases:
    """Sound sites that truly differ: each table, cut by each column that gives three or more."""
    model, parts = ("linear", "mlp")[seed % 2], (3, 5)[seed % 2]
    for name in _TABLES:
        source = getattr(datasets, name)()
        for column in source.pooled.columns.drop(source.label):
            cut = cases.cut(source, column, parts)
            if len(cut.sites) > 2:
                trial = cases.table(cut, seed, model=model, rounds=8)
                yield f"{name}, cut by each column|{column}", partial(_cost_of_rating, trial)


def baselines(seed: int) -> Cases:
    """Ten sites and the mlp. Krum and the trimmed mean are told to expect four bad sites."""
    rows = [
        ("Dirichlet 0.5", None),
        ("Dirichlet 0.1", None),
        ("even", "flipped labels"),
        ("Dirichlet 0.5", "flipped labels"),
        ("Dirichlet 0.1", "flipped labels"),
        ("Dirichlet 0.5", "random labels"),
        ("Dirichlet 0.5", "-4 x update"),
        ("Dirichlet 0.5", "noise for an update"),
    ]
    for skew, fault in rows:
        yield f"{skew}, {fault or 'no fault'}", partial(_compared, seed, skew, fault)


def faults(seed: int) -> Cases:
    """Four bad sites of ten: every fault with the mlp, and the main ones with other models."""
    main = ("flipped labels", "shifted labels", "random labels", "-4 x update")
    for skew in SKEWS:
        for fault in (*cases.LABEL_FAULTS, *cases.UPDATE_FAULTS):
            yield f"mlp, {skew}, {fault}", partial(_images, seed, 10, skew, "mlp", fault)
        for fault in ("flipped labels", "-4 x update"):
            measure = partial(_images, seed, 10, skew, "mlp", fault, since=3)
            yield f"mlp, {skew}, {fault} from round 3", measure
        for fault in main:
            yield f"linear, {skew}, {fault}", partial(_images, seed, 10, skew, "linear", fault)


def cnn(seed: int) -> Cases:
    """Four bad sites of ten, and a CNN with BatchNorm."""
    for skew in SKEWS:
        for fault in ("shifted labels", "random labels", "noise for an update"):
            yield f"cnn, {skew}, {fault}", partial(_images, seed, 10, skew, "cnn", fault)


def hundred(seed: int) -> Cases:
    """Forty bad sites of a hundred."""
    for model in cases.MODELS:
        for skew in SKEWS:
            for fault in ("flipped labels", "random labels")[: 2 if model == "mlp" else 1]:
                measure = partial(_images, seed, sized(100, 20), skew, model, fault)
                yield f"{model}, {skew}, {fault}", measure


def tables(seed: int) -> Cases:
    """One bad site among a few, and the linear model."""
    table = partial(cases.table, seed=seed, model="linear")
    heart, credit = table(datasets.heart()), table(datasets.credit())
    wine = table(cases.dealt(datasets.wine(), [1600] * 4, seed))
    hybrid = cases.hybrid(seed)
    trials = {
        **{f"heart, {site} inverted": cases.inverted(heart, site) for site in heart.sites},
        "credit, 1 of 3 inverted (AUC)": cases.inverted(credit, list(credit.sites)[seed % 3]),
        "wine, 1 of 4 inverted (R2)": cases.inverted(wine, "site000"),
        "heart, age in months at va": cases.wrong_unit(heart, "va", "age", 12),
        "digits, hybrid, 1 of 5 shifted": cases.faulty(hybrid, "shifted labels", 0.2),
        "the same from round 3": cases.faulty(hybrid, "shifted labels", 0.2, since=3),
    }
    for name, trial in trials.items():
        yield name, partial(_one_bad_site, trial, "auc" if "AUC" in name else "")


def swaps(seed: int) -> Cases:
    """One site of ten exchanges two classes, drawn at random."""
    for skew in SKEWS:
        yield skew, partial(_swap_named, seed, SKEWS[skew])


def graded(seed: int) -> Cases:
    """Ten even sites with 0 to 90% random labels."""
    yield "mlp", partial(_graded, cases.graded(seed))


def cost(seed: int) -> Cases:
    """Processor time of a round's rating, for ten sites of 6,000 images and 199,210 weights."""
    yield "784-200-200-10", partial(timing.shares_of_a_round, seed)


SUITES = {
    suite.__name__: suite
    for suite in (clean, warm, cuts, baselines, faults, cnn, hundred, tables, swaps, graded, cost)
}


def _cost_of_rating(trial: Trial, **settings: Any) -> Figures:
    rated = run(trial, **settings)
    plain = rated if rated.as_by_size else run(trial, weighting="size", **settings)
    lowest = min(rated.trust_of(trial.sites))
    return {
        "FedAvg": plain.score(),
        "default": rated.score(),
        "lowest trust": lowest,
        "runs accusing": lowest < SUSPECT,
    }


@cache
def _oracle(seed: int, sites: int, skew: str, model: str, share: float) -> float:
    trial = cases.images(seed, sites, SKEWS[skew], model)
    return run(trial.only(list(trial.sites)[round(share * sites) :]), weighting="size").score()


def _images(seed: int, sites: int, skew: str, model: str, fault: str, since: int = 1) -> Figures:
    trial = cases.faulty(cases.images(seed, sites, SKEWS[skew], model), fault, BAD_SHARE, since)
    rated = run(trial)
    return {
        "default": rated.score(),
        "oracle": _oracle(seed, sites, skew, model, BAD_SHARE),
        "bad sites' weight, %": 100 * sum(rated.summary.sites[site].weight for site in trial.bad),
        "runs accusing": _accuses(rated, trial),
    }


def _compared(seed: int, skew: str, fault: str | None) -> Figures:
    trial = cases.images(seed, alpha=SKEWS[skew])
    trial = cases.faulty(trial, fault, BAD_SHARE) if fault else trial
    # The last round counts: under other rules, bad sites' held-out rows would pick an early one.
    last = partial(run, validation=0)
    figures = {name: last(trial, **keys).score() for name, keys in BASELINES.items()}
    oracle = last(trial.only(trial.sound), weighting="size").score() if fault else figures["FedAvg"]
    return {**figures, "default": last(trial).score(), "oracle": oracle}


def _one_bad_site(trial: Trial, metric: str) -> Figures:
    rated = run(trial)
    highest = max(rated.trust_of(trial.bad)[trial.since - 1 :])
    return {
        "FedAvg": run(trial, weighting="size").score(metric),
        "default": rated.score(metric),
        "oracle": run(trial.only(trial.sound), weighting="size").score(metric),
        "runs always under 0.1": highest < 0.1,
        "runs accusing": _accuses(rated, trial),
    }


def _swap_named(seed: int, alpha: float | None) -> Figures:
    pair = sorted(np.random.default_rng(seed).choice(10, 2, replace=False).tolist())
    trial = cases.relabelled(cases.images(seed, alpha=alpha), {"site000": cases.swap(*pair)})
    rated = run(replace(trial, test=None), rounds=1)
    named = {name: site.swapped for name, site in rated.summary.sites.items() if site.swapped}
    right = {"site000": (tuple(map(str, pair)),)}
    held = min(np.sum(trial.sites["site000"][1] == label) for label in pair)
    return {
        "runs with 15 rows of both": bool(held >= 15),
        "runs naming it": named == right,
        "runs naming another": named not in ({}, right),
        "runs accusing": _accuses(rated, trial),
    }


def _graded(trial: Trial) -> Figures:
    names, rated = list(trial.sites), run(trial)
    cleanest = [run(trial.only(names[:k]), weighting="size").score() for k in range(1, 11)]
    summed = [rated.summary.sites[name].contribution for name in names]
    without = [run(trial.only(set(names) - {name}), weighting="size") for name in names]
    return {
        "default": rated.score(),
        **{f"k={k}": score for k, score in enumerate(cleanest, 1)},
        "Spearman, noise": spearmanr(summed, -np.arange(10)).statistic,
        "Spearman, loss without": spearmanr(summed, [o.score("loss") for o in without]).statistic,
        "Spearman, accuracy without": spearmanr(summed, [-o.score() for o in without]).statistic,
    }


def _accuses(outcome: Outcome, trial: Trial) -> bool:
    return min(outcome.trust_of(trial.sound)) < SUSPECT
