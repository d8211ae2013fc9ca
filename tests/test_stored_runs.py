"""Run folders that earlier releases wrote. Each must open whole in this one.

A release that changes a format adds an archive here, with `python -m tests.test_stored_runs`,
and never replaces one. Their keys protect nothing but made-up data.
"""

import contextlib
import json
import shutil
import tarfile
import tempfile
from pathlib import Path

import cloudpickle
import pandas as pd
import pytest

import fedloom
from fedloom.config import loading
from fedloom.errors import InputError
from fedloom.exchange.envelope import VERSION
from fedloom.runners import inline
from fedloom.runners.folder import history_of
from tests.support import lending, people
from tests.support.commands import invoke

STORED = Path(__file__).with_name("stored")

ROWS = people.population(300)
# The further kinds of model that format 2 holds.
KINDS = {
    "trees": {"model": {"type": "trees", "max_depth": 3}, "threshold": 0.4},
    "private": {
        "model": None,
        "classes": [0, 1],
        "ignore": ["colour"],
        "privacy": {"epsilon": 8, "ranges": {name: [-3, 3] for name in people.NUMBERS}},
    },
    "multilabel": {
        "task": "multilabel",
        "label": ["y", "z"],
        "sites": people.sites(table=ROWS.assign(z=(ROWS["x0"] > 0) * 1)),
    },
    "vertical-hidden": {"mode": "vertical", "model": None, "sites": lending.sites(ROWS)},
}


def assert_opens(version, case):
    with tarfile.open(STORED / f"format-{version}.tar.xz") as archive:
        archive.extractall(filter="data")
    assert "is the model that was published" in invoke("verify", f"{case}/run").out
    pd.testing.assert_frame_equal(predict(case), pd.read_csv(f"{case}/expected.csv"), atol=1e-5)
    assert "models:/people/1" in invoke("track", f"{case}/run").out


def predict(mode):
    sites = [f"--site={name}={mode}/{name}.csv" for name in people.SITES]
    data = sites if mode.startswith("vertical") else [f"{mode}/a.csv"]
    assert invoke("predict", f"{mode}/run", *data, "-o", "scores.csv").code == 0
    return pd.read_csv("scores.csv")


@pytest.mark.parametrize("mode", people.MODES)
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_run_verifies_predicts_tracks_and_trains_on(here, version, mode):
    assert_opens(version, mode)
    run = f"{mode}/run"
    resume = ["run", f"{mode}/people.yaml", "--out", run, "--set=rounds=3", "--json"]
    if version == 1 and mode != "vertical":  # it was trained without secure aggregation
        assert "add the line privacy: {secure_aggregation: false}" in invoke(*resume).error
        resume.append("--set=privacy.secure_aggregation=false")
    if version == 1 and mode != "horizontal":  # and with keyed matching
        assert "add the line privacy: {matching: keyed}" in invoke(*resume).error
        resume.append("--set=privacy.matching=keyed")
    resumed = invoke(*resume)
    summary = json.loads(resumed.out)
    assert summary["rounds"] == 3
    assert not any(site["rounds_absent"] for site in summary["sites"].values())
    assert "3 rounds form an unbroken chain" in invoke("verify", run).out


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_stored_model_verifies_predicts_and_tracks(here, kind):
    assert_opens(2, kind)


@pytest.mark.parametrize("finished", [True, False], ids=["finished", "unfinished"])
def test_a_stored_run_gives_its_best_model_to_start_from(here, finished):
    with tarfile.open(STORED / "format-1.tar.xz") as archive:
        archive.extractall(here, filter="data")
    run = here / "horizontal/run"
    models = [entry.record.model.hash for entry in history_of(run).entries]
    if not finished:  # as if it had stopped before it scored round 2
        shutil.rmtree(run / "model")
        shutil.rmtree(next(run.rglob("commits/publish")))
    settings = {"start_from": str(run), "rounds": 1}
    summary = inline.train(loading.load("horizontal/people.yaml", settings), here / "next")
    assert summary.start_hash == models[1 if finished else 0]
    assert summary.privacy.secure_aggregation


def test_a_notebooks_factory_from_another_python_is_refused_until_it_is_stored_anew(here):
    cell = {"__name__": "__main__"}
    exec("import torch\ndef build(inputs, outputs): return torch.nn.Linear(inputs, outputs)", cell)
    keys = {"name": "people", "label": "y", "sites": people.sites(table=ROWS), "rounds": 1}
    inline.train(loading.load(keys=keys | {"model": cell["build"]}), here / "run")
    expected = fedloom.load_model("run").predict(ROWS)
    [file] = here.glob("run/model/**/factory.pickle")
    of_a_later_python = file.read_bytes()[:-4] + b"\xff\xff\r\n"
    for foreign in (STORED / "factory-of-python-3.11.pickle").read_bytes(), of_a_later_python:
        file.write_bytes(foreign)
        with pytest.raises(InputError, match=r"another version of Python.*factory\.pickle"):
            fedloom.load_model("run")
    file.write_bytes(cloudpickle.dumps(cell["build"]))
    pd.testing.assert_frame_equal(fedloom.load_model("run").predict(ROWS), expected)
    assert "is the model that was published" in invoke("verify", "run").out


def test_a_model_of_a_later_format_is_refused_by_name(here):
    (here / "fedloom.json").write_text('{"format": 3}')
    assert (
        "has format 3, and this fedloom reads up to 2"
        in invoke("predict", ".", "a", "-o", "b").error
    )


def store():
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)

    STORED.mkdir(exist_ok=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.chdir(scratch),
        tarfile.open(STORED / f"format-{VERSION}.tar.xz", "x:xz") as archive,
    ):
        modes = {mode: {"mode": mode, "sites": people.sites(mode, ROWS)} for mode in people.MODES}
        for case, keys in (modes | KINDS).items():
            file = people.write(Path(case), **{"sites": people.sites(table=ROWS)} | keys, rounds=2)
            inline.train(loading.load(file), Path(case, "run"))
            predict(case).to_csv(f"{case}/expected.csv", index=False)
            archive.add(case, filter=anonymous)


if __name__ == "__main__":
    store()
