import contextlib
import logging
import os
import socket
import sqlite3
import traceback

import pytest

from fedloom.config.blocks import Mlflow
from fedloom.errors import InputError, TrackingError
from fedloom.tracking import library, registry, sqlite
from fedloom.tracking.tracker import Tracker
from tests.support.services import free_ports
from tests.support.web import answering, hosting


def tracker(uri, **settings):
    return Tracker(Mlflow(uri=uri, **settings), "churn", keep_weights=False)


@pytest.mark.parametrize(
    ("status", "body", "kind", "message"),
    [
        (401, "You are not authenticated", InputError, "refused the login"),
        (403, '{"error_code": "PERMISSION_DENIED"}', InputError, "refused the login"),
        (401, '{"message": "Unauthorized"}', InputError, "refused the login"),
        (403, "Invalid Host header - possible DNS rebinding", InputError, "--allowed-hosts"),
        (200, "<html>Sign in</html>", InputError, "login page"),
        (404, "Not Found", InputError, "not MLflow's address"),
        (503, "Service Unavailable", TrackingError, r"does not answer \(503"),
    ],
)
def test_a_refusal_is_told_from_an_outage(status, body, kind, message, tmp_path, churn):
    with hosting(answering(status, body)) as uri:
        with pytest.raises(kind, match=message):
            tracker(uri).connect()
        with pytest.raises(kind, match=message):
            registry.download("models:/churn@champion", Mlflow(uri=uri), tmp_path)
        with pytest.raises(TrackingError, match=message):
            tracker(uri).sync(churn.history)


def test_a_server_that_hangs_is_given_up(monkeypatch):
    monkeypatch.setattr(library, "PROBE", library.PROBE._replace(seconds=1))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        with pytest.raises(TrackingError, match="timed out"):
            tracker(f"http://127.0.0.1:{mute.getsockname()[1]}").connect()
        mute.setblocking(False)
        mute.accept()[0].close()
        with pytest.raises(BlockingIOError):  # it was tried once
            mute.accept()


def test_an_error_holds_no_credentials(monkeypatch):
    def told(uri):
        with pytest.raises(TrackingError) as caught:
            tracker(uri.replace("://", "://ann:hunter2@")).connect()
        return "".join(traceback.format_exception(caught.value, limit=0))

    down = told(f"http://127.0.0.1:{free_ports(1)[0]}")
    assert "connection refused" in down
    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "t0ps3cret")
    with hosting(answering(400, "What is t0ps3cret, and what is hunter2?")) as uri:
        echoed = told(uri)
    assert "What is" in echoed
    assert not [secret for secret in ("hunter2", "t0ps3cret") if secret in down + echoed]


@pytest.mark.parametrize(
    "uri", ["mlflow:5000", "./mlruns", "file:///mlruns", "sqlite://", "http://"]
)
def test_what_is_no_address_is_refused(uri):
    with pytest.raises(InputError, match="is no MLflow address"):
        tracker(uri).connect()


def test_a_model_name_that_mlflow_cannot_take_is_refused_at_the_start(store):
    with pytest.raises(InputError, match=r"mlflow\.model"):
        tracker(store, model="team/churn").connect()


def test_a_file_that_is_no_store_is_refused_and_kept(tmp_path):
    (file := tmp_path / "notes.db").write_text("my notes " * 100)
    with pytest.raises(InputError, match="cannot be an MLflow store"):
        tracker(f"sqlite:///{file}").connect()
    assert file.read_text() == "my notes " * 100


def test_the_default_store_stays_where_it_was_when_the_tracker_was_made(
    tmp_path, monkeypatch, churn, caplog
):
    (home := tmp_path / "50% büro?").mkdir()
    monkeypatch.chdir(home)
    local = tracker(None)
    monkeypatch.chdir(tmp_path)
    logging.getLogger("mlflow").addHandler(caplog.handler)
    local.publish(churn.history, churn.folder)
    assert local.is_local
    assert list(tmp_path.iterdir()) == [home]
    assert sorted(path.name for path in home.iterdir()) == ["mlflow.db", "mlruns"]
    logging.getLogger("mlflow").removeHandler(caplog.handler)
    assert caplog.messages == []


def test_a_new_store_has_the_tables_that_mlflow_would_make(store, tmp_path):
    from mlflow import MlflowClient

    MlflowClient(f"sqlite:///{tmp_path}/own.db")

    def schema(file):
        with contextlib.closing(sqlite3.connect(file)) as database:
            rows = database.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
        # The order of a table's constraints varies from one process to the next.
        return {
            (kind, name, frozenset(line.strip(" \t,") for line in (sql or "").splitlines()))
            for kind, name, sql in rows
            if not name.startswith("sqlite_autoindex")
        }

    assert schema(store.removeprefix("sqlite:///")) == schema(tmp_path / "own.db")


def test_a_store_whose_creation_broke_off_is_empty(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_new_store", lambda: ["CREATE TABLE a (x)", "not SQL"])
    with pytest.raises(sqlite3.Error):
        sqlite.prepare(tmp_path / "mlflow.db")
    assert (tmp_path / "mlflow.db").stat().st_size == 0


def test_our_patience_ends_with_our_call_and_the_users_own_wins(monkeypatch):
    from mlflow.environment_variables import MLFLOW_HTTP_REQUEST_TIMEOUT as timeout

    before = dict(os.environ)
    with library.our_defaults(library.CALL):
        with library.our_defaults(library.TRANSFER):
            assert timeout.get() == library.TRANSFER.seconds
        assert timeout.get() == library.CALL.seconds
    assert dict(os.environ) == before
    monkeypatch.setenv(timeout.name, "77")
    with library.our_defaults(library.PROBE):
        assert timeout.get() == 77
