"""What CONTRIBUTING.md asks for, and its examples."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import safetensors.numpy

from tests.support import people, snippets
from tests.support.services import ROOT

TRAIN = """
from fedloom.config import loading
from fedloom.runners import folder, inline
inline.train(loading.load("people.yaml"), "run")
assert not any(folder.history_of("run").entries[0].record.site_validation.values())
"""


def test_no_two_classes_of_the_product_share_a_name():
    files = [f for top in ("src", "components", "pipelines") for f in (ROOT / top).rglob("*.py")]
    sources = "\n".join(file.read_text() for file in {file.resolve() for file in files})
    names = Counter(re.findall(r"^ *class (\w+)[(:\[]", sources, re.M))
    assert "Federation" in names
    assert [name for name, count in names.items() if count > 1] == []


def apply(diff, root):
    for path, hunk in re.findall(r"^--- (.*)\n((?:(?!--- ).*\n)*)", diff, re.M):
        file = root / path
        old, new = (
            "\n".join(line[1:] for line in hunk.splitlines() if line[0] in (" ", sign))
            for sign in "-+"
        )
        text = file.read_text() if old else ""
        assert text.count(old) == 1, f"CONTRIBUTING.md is out of date for {path}: {old}"
        file.parent.mkdir(exist_ok=True)
        file.write_text(text.replace(old, new))


def test_the_examples_add_a_rule_a_mode_a_family_and_a_step(here):
    shutil.copytree(ROOT / "src", here / "src")
    for diff in snippets.blocks("CONTRIBUTING.md", "diff"):
        apply(diff, here)
    table = people.population(500)
    keys = {"weighting": "root", "model": {"type": "linear", "signs": True}}
    file = people.write(here, sites={"a": table[:100], "b": table[100:]}, **keys)
    file.write_text(file.read_text().replace("horizontal", "discreet"))

    env = os.environ | {"PYTHONPATH": str(here / "src")}
    subprocess.run([sys.executable, "-c", TRAIN], env=env, check=True)

    summary = json.loads((here / "run/summary.json").read_text())
    a, b = summary["sites"].values()
    rows = [site["rows"] - site["held_out_rows"] for site in (a, b)]
    assert a["weight"] / b["weight"] == pytest.approx(np.sqrt(rows[0] / rows[1]))
    assert summary["metrics"]["validation"]["auc"] > 0.8
    weights = safetensors.numpy.load_file(here / "run/model/global.safetensors").values()
    assert max(np.abs(tensor).max() for tensor in weights) == summary["best_round"] / 4
    assert list(here.glob("run/exchange/*/*/coordinator/commits/audit/000003"))
