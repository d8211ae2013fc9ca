import functools
import gc
import inspect
import os

import hypothesis
import pytest

from fedloom import threads
from fedloom.tracking import sqlite

pytest_plugins = [
    f"tests.support.{name}" for name in ("services", "buckets", "containers", "web", "kfp_api")
]

# The benchmarks' tables are no part of the repository. steps/test_real_data.py needs none.
collect_ignore = [] if "FEDLOOM_DATA" in os.environ else ["public"]

threads.use(1)  # as every runner does; results and test times both depend on it
gc.set_threshold(100_000)  # with torch, MLflow and KFP loaded, each full collection is slow
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# KFP calls inspect.stack() for each setting of each task. For a frame with no file, such as an
# xdist worker's, that would search all modules each time: seconds for one pipeline.
inspect.modulesbyfile.update(dict.fromkeys(("<string>", "<remote exec>", "<frozen runpy>"), "sys"))
# MLflow's migrations give the same tables each time, and dozens of tests make a new store.
sqlite._new_store = functools.cache(sqlite._new_store)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

_AMBIENT = ("AWS_", "DATA_AWS_", "EXCHANGE_AWS_", "DATABRICKS_", "FEDLOOM_KEY")


@pytest.fixture(autouse=True)
def _no_ambient_services(monkeypatch, tmp_path_factory):
    """No test reaches the developer's own keys, buckets or MLflow."""
    for name in list(os.environ):
        if name.startswith((*_AMBIENT, "MLFLOW_TRACKING_", "MLFLOW_RUN_ID")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("FEDLOOM_KEY_DIR", str(tmp_path_factory.getbasetemp() / "no-keys"))


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory, for what fedloom writes by default."""
    monkeypatch.chdir(tmp_path)
    return tmp_path
