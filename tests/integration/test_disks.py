"""Real file systems that fill up, or lose their power."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import mlflow
import pytest

import fedloom
from fedloom.errors import ExchangeError
from fedloom.results.tracked import Tracking
from fedloom.runners import inline
from fedloom.runners.folder import opened
from fedloom.runners.inline import train
from fedloom.steps.perform import perform
from tests.support import people
from tests.support.services import program
from tests.support.stepping import Stepper

pytestmark = pytest.mark.integration
# An image must be still while it is copied: no timer, no background work and a roomy journal.
STILL = "loop,commit=900"


@contextmanager
def mounted(folder, *how):
    folder.mkdir(exist_ok=True)
    if subprocess.run(["mount", *how, folder]).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("mode", people.MODES)
def test_a_full_disk_stops_the_run_and_a_resume_loses_nothing(tmp_path, mode):
    federation = people.federation(mode, rounds=8, patience=0, quorum=3)
    with mounted(tmp_path / "disk", "-t", "tmpfs", "-o", "size=600k", "tmpfs") as disk:
        with pytest.raises(ExchangeError, match="No space left on device"):
            train(federation, disk / "run")
        assert list(disk.rglob("turn/*"))
        subprocess.run(["mount", "-o", "remount,size=50m", disk], check=True)
        resumed = train(federation, disk / "run")
    assert resumed.model_hash == train(federation, tmp_path / "whole").model_hash


def new_image(folder):
    options = ["-q", "-Jsize=16", "-Elazy_itable_init=0,lazy_journal_init=0"]
    subprocess.run([program("mkfs.ext4"), *options, folder / "disk.img", "48M"], check=True)
    return folder / "disk.img"


def after_a_power_cut(image, disk, copy):
    """What the device holds at its worst: all names and deletions, and only synced contents."""
    with (disk / copy.name).open("w") as unrelated:
        os.fsync(unrelated.fileno())  # commits the journal, as its timer does every five seconds
    return shutil.copyfile(image, copy)


@pytest.mark.parametrize("mode", people.MODES)
def test_a_power_cut_loses_nothing(tmp_path, mode):
    federation, image, cuts = people.federation(mode, quorum=3), new_image(tmp_path), {}

    def act(step, party, round):
        result = perform(step, party, round)
        if (step, round) in (("index", 0), ("weigh", 3), ("publish", 0)):
            cuts[step] = after_a_power_cut(image, disk, tmp_path / f"{step}.img")
        return result

    with (
        mounted(tmp_path / "disk", "-o", STILL, image) as disk,
        opened(federation.for_runner(resident=False), disk / "run") as run,
    ):
        inline.walk(run, act)
    unbroken = train(federation, tmp_path / "whole")

    with mounted(disk, "-o", "loop", cuts["publish"]):
        assert fedloom.load_model(disk / "run").card.hash == unbroken.model_hash
    for step in ("index", "weigh", "publish"):
        with mounted(disk, "-o", "loop", cuts[step]):
            assert train(federation, disk / "run").model_hash == unbroken.model_hash


def test_the_model_and_results_in_a_local_store_outlast_a_power_cut(tmp_path):
    image = new_image(tmp_path)
    with mounted(tmp_path / "disk", "-o", STILL, image) as disk:
        federation = people.federation(mlflow={"uri": f"sqlite:///{disk}/mlflow.db"})
        summary = Tracking(inline.walk(Stepper(federation, disk / "run").run)).finish()
        cut = after_a_power_cut(image, disk, tmp_path / "cut.img")
    with mounted(tmp_path / "later", "-o", "loop", cut) as disk:
        [registered] = disk.glob("mlruns/*/models/*/artifacts")
        for model in (registered, disk / "run/model"):
            assert (
                mlflow.pyfunc.load_model(model).metadata.metadata["model_hash"]
                == summary.model_hash
            )
        [logged] = (file.parent for file in disk.glob("mlruns/*/*/artifacts/summary.json"))
        assert json.loads((logged / "summary.json").read_text())["model_hash"] == summary.model_hash
        assert (logged / "report.html").read_text().rstrip().endswith("</html>")
        assert [file for file in logged.rglob("*.*") if not file.stat().st_size] == []
