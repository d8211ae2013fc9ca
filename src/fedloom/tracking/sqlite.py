"""Creates MLflow's tables in a new sqlite file.

MLflow migrates a new file step by step, so that a kill or a second process leaves it broken for
good. Here it makes a store in memory, and the result is written in one transaction.
"""

import contextlib
import sqlite3
import uuid
from pathlib import Path


def prepare(file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as database:
        if not _is_empty(database):
            return
        statements = _new_store()
        database.execute("BEGIN IMMEDIATE")
        if _is_empty(database):
            for statement in statements:
                database.execute(statement)
        database.execute("COMMIT")


def _is_empty(database: sqlite3.Connection) -> bool:
    return not database.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchall()


def _new_store() -> list[str]:
    from mlflow import MlflowClient

    address = f"file:{uuid.uuid4().hex}?mode=memory&cache=shared"
    with contextlib.closing(sqlite3.connect(address, uri=True)) as memory:
        MlflowClient(f"sqlite:///{address}&uri=true")
        return [line for line in memory.iterdump() if line not in ("BEGIN TRANSACTION;", "COMMIT;")]
