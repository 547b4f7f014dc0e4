"""A SQLite connection: opening one, running statements on it, and leaving it after a fork."""

import os
import sqlite3
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

WAIT_SECONDS = 30
"""How long a writer waits for its turn."""

_opened_by = weakref.WeakKeyDictionary[sqlite3.Connection, int]()


class Connection(sqlite3.Connection):
    """Closes quietly when collected: nothing else closes an in-memory one."""

    def __del__(self) -> None:
        with suppress(sqlite3.Error):
            self.close()


class Sql:
    """Runs statements, giving tuples whatever `row_factory` a borrowed connection has."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def __call__(self, statement: str, *values: object) -> sqlite3.Cursor:
        cursor = self._connection.cursor()
        cursor.row_factory = None
        return cursor.execute(statement, values)

    def value(self, statement: str, *values: object) -> Any:
        row = self(statement, *values).fetchone()
        return row[0] if row else None


def close_inherited() -> None:
    """After a fork, SQLite believes that it holds the parent's locks until every copy is closed."""
    for reference in _opened_by.keyrefs():
        if (connection := reference()) and _opened_by.get(connection) != os.getpid():
            connection.close()


def connect(path: Path | str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        path,
        timeout=WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
    )
    if path != ":memory:":
        _opened_by[connection] = os.getpid()
    connection.executescript("PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL")
    return connection
