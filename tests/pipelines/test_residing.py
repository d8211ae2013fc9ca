"""The resident pods of one run, each a process in a session of its own as in a container."""

import os
import subprocess
import sys
from types import SimpleNamespace

from fedloom.components import pod
from fedloom.config import loading, portable
from fedloom.exchange import keyring
from fedloom.kubeflow import events, fingerprints
from tests.support import loans

FITS = """
import os, signal, sys

def fit(model, *_, **__):
    if sys.argv[2] == "fr":
        os.kill(os.getpid(), signal.SIGKILL)
    if sys.argv[2] == "it":
        os.killpg(0, signal.SIGKILL)
"""
TASK = """
import sys, types
from fedloom.components import outputs, pod
from fedloom.kubeflow import ledger
from fedloom.runners import resident
ledger.BEAT, ledger.SILENCE = 0.2, 8
training, party = sys.argv[1:]
made = [types.SimpleNamespace(path=f"{party}-{n}", metadata={}) for n in range(4)]
pod.reside(
    resident.take_part, types.SimpleNamespace(path=training), party, None,
    outputs.Outputs(made[0], f"{party}-uri", *made[1:]),
)
"""


def run(file, here):
    """Each party's exit code and last event. `wait` and `deadline` are an hour."""
    federation = keyring.with_keys(loading.load(file), here / "keys")
    text = portable.text(fingerprints.shortened(federation), federation.members)
    pod.plan(text, "", "run-1", SimpleNamespace(path="training", metadata={}))
    pods = {
        party: subprocess.Popen(
            [sys.executable, "-c", TASK, "training", party],
            env=os.environ | {"FEDLOOM_KEY_DIR": str(here / "keys")},
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        for party in federation.members
    }
    logs = {party: process.communicate(timeout=600)[0] for party, process in pods.items()}
    return {party: (pods[party].returncode, events.read(logs[party])[-1]) for party in pods}


def test_one_mistyped_path_stops_all_parties(here):
    file = loans.on_disk(here)
    (here / "it.csv").unlink()
    ended = run(file, here)
    assert {party: (code, last.secondary) for party, (code, last) in ended.items()} == {
        "it": (2, False),
        "coordinator": (1, True),
        "de": (1, True),
    }
    assert "it.csv" in ended["coordinator"][1].public


def test_the_run_goes_on_without_a_site_whose_process_or_container_is_killed(here):
    (here / "fits.py").write_text(FITS)
    keys = {"quorum": 1, "training": {"fit": f"{here}/fits.py:fit"}}
    keys["privacy"] = {"secure_aggregation": False}  # one site is left, which no sum would hide
    ended = run(loans.on_disk(here, names=("de", "fr", "it"), **keys), here)
    codes = {party: code for party, (code, _) in ended.items()}
    assert codes == {"coordinator": 0, "de": 0, "fr": 0, "it": -9}
    sites = ended["coordinator"][1].summary.sites
    assert sites["it"].rounds_absent == sites["fr"].rounds_absent == (1, 2)
    assert "killed twice" in sites["fr"].absences[2]
