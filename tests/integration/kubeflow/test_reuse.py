"""The two examples of reuse, compiled as their docstrings say and run in the image."""

import subprocess
import sys

import pandas as pd
import pytest

from tests.support import kfp_local, loans
from tests.support.services import ROOT

pytestmark = pytest.mark.integration


def run_example(name, file, company, image):
    out = company.folder / "pipeline.yaml"
    subprocess.run(
        [sys.executable, ROOT / "examples/kubeflow" / name, file, image, out], check=True
    )
    return kfp_local.run(out, company.folder, cluster=company.cluster)


def test_a_training_between_the_user_s_own_steps(company, image):
    rows = loans.tables()["it"]
    company.cluster.put("it-data", {"loans.csv": pd.concat([rows, rows[:30]]).to_csv(index=False)})
    served = company.cluster.put("served-models", {})
    file = company.file(rounds=1, mlflow=company.keys["mlflow"] | {"alias": "champion"})

    run = run_example("weekly.py", file, company, image)

    assert run.summary()["sites"]["it"]["rows"] == len(rows)  # the prepared table, not the export
    assert (served / run.id / "MLmodel").is_file()


def test_components_wired_by_hand_with_a_step_inside_the_round(company, image):
    sites = company.keys["sites"]  # this example mounts no volume, so both read the bucket
    file = company.file(rounds=1, sites=sites | {"it": sites["it"] | {"data": sites["de"]["data"]}})

    run = run_example("by_hand.py", file, company, image)

    assert run.summary()["best_round"] == 1
    names = [name.split("-")[0] for name, _ in run.tasks]  # sites take their turns in any order
    assert names[names.index("weigh") :][:5] == ["weigh", "approve", "mask", "mask", "aggregate"]
    assert "Round 1 is approved." in run.log
