"""Targets that are more than one label a row train, score and predict as in plain PyTorch."""

from functools import partial

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import metrics
from torch import nn
from torch.nn import functional

import fedloom
from benchmarks.tasks import cohorts
from benchmarks.tasks.__main__ import suspects
from fedloom.cli.predict import predict
from fedloom.config import loading
from fedloom.config.learning import Training
from fedloom.errors import InputError
from fedloom.methods.survival import concordant_pairs
from fedloom.runners.checking import check_data
from fedloom.runners.inline import train
from fedloom.tracking import packaging

LABELS = ["u", "v", "w"]
SURVIVAL = {"task": "survival", "label": ["time", "event"]}
QUICK = {"optimizer": "adam", "learning_rate": 0.1, "epochs": 3, "batch_size": 32}


def federation(data, training=None, **keys):
    """The last of `data` is the test set."""
    *sites, test = [partial(list, x) if isinstance(x, list) else x for x in data]
    settings = {"name": "t", "sites": dict(zip("abc", sites, strict=False)), "test": test}
    return loading.load(
        keys={**settings, "rounds": 2, "training": QUICK | (training or {}), **keys}
    )


def made(make, rows=150, **keys):
    return [make(np.random.default_rng(seed), rows, **keys) for seed in range(4)]


def scans(**keys):
    return made(cohorts.scans, 70, side=8, **keys)


def arrays(items):
    return tuple(map(np.stack, zip(*items, strict=True)))


def saved(folder, data):
    for number, (x, y) in enumerate(data):
        np.savez(folder / f"{number}.npz", x=x, **{} if y is None else {"y": y})
    return [str(folder / f"{number}.npz") for number in range(len(data))]


def numbers(tables, *names):
    return [
        (np.array(t[cohorts.COLUMNS], np.float32), t[list(names)].to_numpy() if names else None)
        for t in tables
    ]


def convolution(outputs):
    return nn.Conv2d(1, outputs, 1)


def cox(outputs, targets):
    order = targets[:, 0].argsort(descending=True)
    risks, events = outputs[order, 0], targets[order, 1]
    return ((risks.logcumsumexp(0) - risks) * events).sum() / events.sum()


@pytest.mark.parametrize("secure", [True, False])
def test_dice_and_a_hooks_pairs_over_sites_are_those_of_the_pooled_masks(tmp_path, secure):
    def own(outputs, masks):
        said = outputs[:, 0] > 0
        return {"overlap": (2 * (said * masks).sum(), said.sum() + masks.sum()), "any": 1.0}

    data = scans()
    keys = {"task": "segmentation", "model": convolution, "privacy": {"secure_aggregation": secure}}
    summary = train(federation(data, {"metrics": own}, validation=0.3, **keys), tmp_path)
    x, y = arrays(data[-1])
    shares = fedloom.load_model(tmp_path).predict(x)
    assert shares.shape == (70, 1, 8, 8)
    dice = metrics.f1_score(y.ravel(), shares.ravel() > 0.5)
    assert summary.metrics["test"]["dice"] == pytest.approx(dice) and dice > 0.7
    held = summary.metrics["validation"]
    assert held["dice"] == pytest.approx(held["overlap"])
    assert held["any_site_mean"] == pytest.approx(1)
    assert summary.against_constant.won


class Last(nn.Conv2d):
    def forward(self, x):
        return super().forward(x).movedim(1, -1)


@pytest.mark.parametrize(
    ("model", "change"),
    [
        (lambda: nn.Sequential(convolution(1), nn.Sigmoid()), lambda y: y),
        (lambda: convolution(1), lambda y: (255 * y).astype(np.uint8)),
        (lambda: convolution(1), lambda y: y[None].astype(bool)),
    ],
)
def test_masks_and_outputs_in_other_forms_give_the_same_model(tmp_path, model, change):
    def shares(name, model, change):
        data = [[(x, change(y)) for x, y in items] for items in scans()]
        train(federation(data, task="segmentation", model=model, rounds=1), tmp_path / name)
        return fedloom.load_model(tmp_path / name).predict(arrays(data[-1])[0])

    usual = shares("usual", lambda: convolution(1), lambda y: y)
    assert shares("other", model, change) == pytest.approx(usual, abs=1e-3)


def test_several_classes_may_come_last_and_void_pixels_count_nowhere(tmp_path):
    data = scans(classes=3)
    for _, mask in (item for items in data for item in items):
        mask[0] = 255
    keys = {"task": "segmentation", "model": lambda outputs: Last(1, outputs, 1)}
    figures = train(federation(data, **keys), tmp_path).metrics["test"]
    x, y = arrays(data[-1])
    said = fedloom.load_model(tmp_path).predict(x).argmax(-1)
    each = metrics.f1_score(y[:, 1:].ravel(), said[:, 1:].ravel(), average=None)
    assert [figures["dice_1"], figures["dice_2"]] == pytest.approx(each[1:])


def test_a_random_flip_keeps_a_mask_with_its_image(tmp_path):
    class Flipping(list):
        def __getitem__(self, row):
            axes = [axis for axis in (-1, -2) if torch.rand(()) < 0.5]
            return tuple(np.flip(part, axes).copy() for part in super().__getitem__(row))

    data = [partial(Flipping, items) for items in scans()]
    summary = train(federation(data, task="segmentation", model=convolution), tmp_path)
    assert summary.metrics["test"]["dice"] > 0.7


def test_survival_columns_give_a_risk_whose_concordance_is_exact_on_the_test_set(tmp_path):
    data = made(cohorts.patients, 400)  # enough rows for trees to be the default otherwise
    summary = train(federation(data, **SURVIVAL), tmp_path)
    test = data[-1]
    risks = fedloom.load_model(tmp_path).predict(test[cohorts.COLUMNS]).prediction
    right, pairs = concordant_pairs(*(x.to_numpy() for x in (risks, test.time, test.event)))
    assert summary.metrics["test"]["concordance"] == pytest.approx(right / pairs)
    assert right / pairs > 0.75
    assert summary.against_constant.won


def test_label_columns_may_be_words_and_have_empty_cells(tmp_path):
    data = made(cohorts.findings)
    for number, table in enumerate(data[:3]):
        words = table.assign(u=table.u.map({0: "No", 1: "Yes"}), v=table.v.where(table.x2 > -1))
        words.to_csv(tmp_path / f"{number}.csv", sep=";", decimal=",", index=False)
    files = [*(str(tmp_path / f"{number}.csv") for number in range(3)), data[3]]
    summary = train(federation(files, task="multilabel", label=LABELS), tmp_path / "run")
    assert summary.sites["a"].rows == 150
    scored, true = fedloom.load_model(tmp_path / "run").predict(data[3]), data[3][LABELS]
    assert list(scored) == [*LABELS, "p_u", "p_v", "p_w"]
    figures = summary.metrics["test"]
    assert figures["f1"] == pytest.approx(metrics.f1_score(true, scored[LABELS], average="micro"))
    assert figures["auc"] == pytest.approx(
        metrics.roc_auc_score(true, scored.iloc[:, 3:]), abs=5e-3
    )
    assert figures["auc_v"] > 0.95


def test_several_numbers_keep_their_units_also_after_a_warm_start(tmp_path):
    data, keys = made(cohorts.measurements), {"task": "regression", "label": LABELS}
    train(federation(data, **keys), tmp_path / "first")
    summary = train(federation(data, start_from=str(tmp_path / "first"), **keys), tmp_path / "next")
    scored = fedloom.load_model(tmp_path / "next").predict(data[3][cohorts.COLUMNS])
    assert summary.metrics["test"]["r2"] == pytest.approx(metrics.r2_score(data[3][LABELS], scored))
    assert min(summary.metrics["test"][f"r2_{name}"] for name in LABELS) > 0.85
    with pytest.raises(InputError, match="is for the labels 'u', 'v', 'w'"):
        keys = {**keys, "label": LABELS[::-1], "start_from": str(tmp_path / "first")}
        train(federation(data, **keys), tmp_path / "other")


def test_an_own_loss_gets_any_targets_unchanged_and_predict_gives_the_outputs(tmp_path):
    data = numbers(made(cohorts.patients), "time", "event")
    files, run = saved(tmp_path, data), tmp_path / "run"
    keys = {"task": "regression", "model": lambda inputs: nn.Linear(inputs, 1)}
    summary = train(federation(files, {"loss": cox}, **keys), run)
    assert (summary.task, list(summary.metrics["test"])) == ("custom", ["loss"])
    assert summary.against_constant.won
    assert "cannot tell" in summary.sites["a"].verdict
    x, y = data[-1]
    packaging.package(run / "model")
    risks = mlflow.pyfunc.load_model(str(run / "model")).predict(x)
    right, pairs = concordant_pairs(risks[:, 0], *y.T)
    assert right / pairs > 0.75
    for name in ("risks.npy", "risks.csv"):
        predict(str(run), tmp_path / name, files[-1])
    assert np.array_equal(np.load(tmp_path / "risks.npy"), risks)
    assert pd.read_csv(tmp_path / "risks.csv").output_0.to_numpy() == pytest.approx(risks[:, 0])


def test_the_largest_of_whole_number_targets_does_not_leave_a_site(tmp_path):
    data = [
        (x, y.clip(max=200).astype(int))
        for x, y in numbers(made(cohorts.patients), "time", "event")
    ]
    keys = {"model": lambda inputs: nn.Linear(inputs, 1), "training": {"loss": cox}}
    found = check_data(federation(saved(tmp_path, data), **keys), None)
    assert found.registrations["a"].target.shaped.top == 0


def test_one_hot_classes_are_not_scored_as_labels_of_their_own(tmp_path):
    data = [(x, np.eye(3)[x[:, :3].argmax(1)]) for x, _ in numbers(made(cohorts.findings))]
    files = saved(tmp_path, data)
    summary = train(federation(files, {"loss": functional.cross_entropy}), tmp_path / "run")
    assert (summary.task, list(summary.metrics["test"])) == ("custom", ["loss"])


def test_the_first_of_two_heads_is_not_scored_as_the_targets_own_values(tmp_path):
    class Heads(nn.Linear):
        def forward(self, x):
            return super().forward(x).split(2, dim=1)

    def loss(outputs, y):
        return functional.cross_entropy(outputs[0], y[:, 0].long()) + squared(outputs[1], y[:, 1:])

    data = [(x, np.c_[x[:, 0] > 0, x[:, 1]]) for x, _ in numbers(made(cohorts.findings))]
    files, keys = saved(tmp_path, data), {"model": lambda: Heads(6, 3)}
    summary = train(federation(files, {"loss": loss}, **keys), tmp_path / "run")
    assert (summary.task, list(summary.metrics["test"])) == ("custom", ["loss"])


def test_each_of_many_labels_is_learnt_with_no_settings(tmp_path):
    mixing = np.random.default_rng(0).normal(size=(6, 300))
    files = saved(tmp_path, [(x, x @ mixing > 2) for x, _ in numbers(made(cohorts.findings))])
    defaults = federation(files, task="multilabel").model_copy(update={"training": Training()})
    assert train(defaults, tmp_path / "run").metrics["test"]["f1"] > 0.85


def squared(outputs, targets):
    return (outputs - targets).square().mean()


def test_without_targets_the_loss_gets_the_inputs_in_fedlooms_loop_and_in_an_own(tmp_path):
    def fit(model, data):
        step = torch.optim.Adam(model.parameters(), 0.1)
        for x, y in list(torch.utils.data.DataLoader(data, 32)) * 4:
            step.zero_grad()
            squared(model(x), y).backward()
            step.step()

    data = numbers(made(cohorts.findings))
    cases = {"file": (saved(tmp_path, data), {}), "own": ([[*x] for x, _ in data], {"fit": fit})}
    for name, (given, loop) in cases.items():
        keys = {"model": lambda: nn.Linear(6, 6)}
        train(federation(given, {"loss": squared, **loop}, **keys), tmp_path / name)
        assert (
            squared(
                *map(
                    torch.tensor,
                    (fedloom.load_model(tmp_path / name).predict(data[3][0]), data[3][0]),
                )
            )
            < 0.1
        )


@pytest.mark.parametrize(
    ("target", "loss"),
    [
        (
            lambda x: {"sum": x.sum(), "first": x[:2]},
            lambda out, y: squared(out[:, 0], y["sum"]) + squared(out[:, 1:], y["first"]),
        ),
        (
            lambda x: {"boxes": np.full(1 + (x[1] > 0), x.sum())},
            lambda out, y: (
                sum(map(squared, out[:, 0], (row["boxes"] for row in y), strict=True)) / len(y)
            ),
        ),
    ],
)
def test_targets_may_be_nested_or_ragged(tmp_path, target, loss):
    data = [[(row, target(row)) for row in x] for x, _ in numbers(made(cohorts.findings))]
    summary = train(federation(data, {"loss": loss}, model=lambda: nn.Linear(6, 3)), tmp_path)
    assert summary.metrics["test"]["loss"] < 0.1 * summary.metrics["start"]["loss"]
    assert summary.against_constant.won


@pytest.mark.parametrize("kind", ["survival", "multilabel", "own loss"])
def test_a_model_of_noise_is_no_better_than_a_constant(tmp_path, kind):
    make, keys, training = {
        "survival": (cohorts.patients, SURVIVAL, {}),
        "multilabel": (cohorts.findings, {"task": "multilabel", "label": LABELS}, {}),
        "own loss": (
            cohorts.measurements,
            {"task": "regression", "label": LABELS},
            {"loss": squared},
        ),
    }[kind]
    rng = np.random.default_rng(9)
    data = [
        t.assign(**{name: rng.normal(size=150) for name in cohorts.COLUMNS}) for t in made(make)
    ]
    summary = train(federation(data, training, **keys), tmp_path)
    assert summary.against_constant.won is False
    assert "helps" not in {site.standing for site in summary.sites.values()}


@pytest.mark.parametrize(
    ("case", "fault"),
    [
        ("masks", "inverted"),
        ("survival", "times shuffled"),
        ("survival", "both shuffled"),
        ("multilabel", "inverted"),
    ],
)
def test_weighting_finds_the_site_with_wrong_targets_alone(case, fault):
    assert suspects(case, fault, 0, 200) == {"d"}


@pytest.mark.parametrize("case", ["masks", "survival"])
def test_sites_that_are_only_unlike_are_not_accused(case):
    assert not suspects(case, None, 1, 200)


def dice_loss(outputs, masks):
    return 1 - 2 * (outputs.sigmoid() * masks).sum() / (outputs.sigmoid().sum() + masks.sum())


MASKS = {"task": "segmentation", "model": convolution}


@pytest.mark.parametrize(
    ("make", "keys", "words"),
    [
        (scans, {**MASKS, "model": lambda: nn.Conv2d(1, 1, 3)}, r"\(1, 6, 6\), but .* \(1, 8, 8\)"),
        (scans, {**MASKS, "training": {"loss": dice_loss}}, r"joins shapes \(n, 1, 8, 8\) and"),
        (scans, {"model": convolution}, "needs one label.* set task"),
        (scans, {"task": "segmentation"}, "your own model"),
        (
            lambda: [*scans()[:2], *([(x, 255 * y) for x, y in site] for site in scans()[2:])],
            MASKS,
            "Site 'c' marks objects with 255",
        ),
        (
            partial(made, cohorts.patients),
            {**SURVIVAL, "training": {"loss": lambda outputs, y: cox(-outputs, y)}},
            "not least at the outputs",
        ),
        (
            partial(made, cohorts.patients),
            {**SURVIVAL, "label": ["event", "time"]},
            "column 'time': expected 0 or 1.*time comes first",
        ),
        (
            lambda: [
                x.assign(event=x["event"].where(x["event"] > 0)) for x in made(cohorts.patients)
            ],
            SURVIVAL,
            "column 'event': an empty cell could mean no, or unknown",
        ),
        (partial(made, cohorts.patients), {**SURVIVAL, "model": "trees"}, "trees"),
        (
            partial(made, cohorts.patients),
            {**SURVIVAL, "mode": "hybrid", "id": "x0"},
            "mode: hybrid needs one label a row",
        ),
        (partial(made, cohorts.findings), {"label": LABELS}, "need task: multilabel"),
    ],
)
def test_what_cannot_work_is_refused_by_check_and_before_any_training(tmp_path, make, keys, words):
    with pytest.raises(InputError, match=words):
        check_data(federation(make(), **keys), None)
    with pytest.raises(InputError, match=words):
        train(federation(make(), **keys).model_copy(update={"test": None}), tmp_path)
    assert not list(tmp_path.rglob("commits/train"))
