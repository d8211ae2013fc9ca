"""Creates MLflow's tables in a new sqlite file.

MLflow migrates a new file step by step, so that a kill or a second process leaves it broken for
good. Here the same migrations run in memory, and the result is written in one transaction.
"""

import contextlib
import sqlite3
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
    import sqlalchemy
    from mlflow.store.db.utils import _initialize_tables

    with contextlib.closing(sqlite3.connect(":memory:")) as memory:
        _initialize_tables(sqlalchemy.create_engine("sqlite://", creator=lambda: memory))
        return [line for line in memory.iterdump() if line not in ("BEGIN TRANSACTION;", "COMMIT;")]
