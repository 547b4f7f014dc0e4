"""A SQLite connection: opening one, running statements on it, and leaving it after a fork."""

import os
import re
import sqlite3
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from claude_flow.errors import StoreError

WAIT_SECONDS = 30
"""How long a writer waits for its turn."""

_CACHE_KB = 32_000  # At most. It holds the indexes of 100,000 lessons.
_LOG_PAGES = 4000  # 16 MB. A write changes a dozen pages, and each checkpoint waits for the disk.
_OLDEST_SQLITE = (3, 32)
# These releases, which include Ubuntu 24.04's, take `?1` for a named place and warn of it.
_WARNS_OF_NUMBERED_PLACES = (3, 12) <= sys.version_info < (3, 12, 4)
_PLACE = re.compile(r"'[^']*'|\?(\d*)")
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
        if _WARNS_OF_NUMBERED_PLACES:
            statement, order = _unnumbered(statement)
            values = tuple(values[at] for at in order)
        return cursor.execute(statement, values)

    def value(self, statement: str, *values: object) -> Any:
        row = self(statement, *values).fetchone()
        return row[0] if row else None

    @property
    def in_transaction(self) -> bool:
        return self._connection.in_transaction


@lru_cache(maxsize=512)
def _unnumbered(statement: str) -> tuple[str, list[int]]:
    """The statement with `?` for each `?2`, and the value that each place takes."""
    order: list[int] = []
    for found in _PLACE.finditer(statement):
        if found[1] is not None:
            order.append(int(found[1]) - 1 if found[1] else max(order, default=-1) + 1)
    return _PLACE.sub(lambda found: found[0] if found[1] is None else "?", statement), order


@contextmanager
def transaction(sql: Sql, begin: str = "BEGIN IMMEDIATE", *, commit: bool = True) -> Iterator[None]:
    """Inside a transaction that is open already, it is a savepoint."""
    nested = sql.in_transaction
    sql("SAVEPOINT cf" if nested else begin)
    try:
        yield
        if commit:
            sql("RELEASE cf" if nested else "COMMIT")
    except BaseException:
        commit = False
        raise
    finally:
        if not commit and sql.in_transaction:
            for statement in ("ROLLBACK TO cf", "RELEASE cf") if nested else ("ROLLBACK",):
                sql(statement)


def close_inherited() -> None:
    """After a fork, SQLite believes that it holds the parent's locks until every copy is closed."""
    for reference in _opened_by.keyrefs():
        if (connection := reference()) and _opened_by.get(connection) != os.getpid():
            connection.close()


def connect(path: Path | str) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise StoreError(
            f"The memory needs SQLite 3.32 or newer, and this Python has {sqlite3.sqlite_version}. "
            "Use a Python that was built with a newer one, such as uv's or conda's."
        )
    connection = sqlite3.connect(
        path,
        timeout=WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        factory=Connection,
    )
    if path != ":memory:":
        _opened_by[connection] = os.getpid()
    connection.executescript(
        f"""PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL;
        PRAGMA cache_size = -{_CACHE_KB}; PRAGMA wal_autocheckpoint = {_LOG_PAGES}"""
    )
    return connection


def connect_read_only(path: Path) -> sqlite3.Connection:
    """It makes no side files, so it works in a read-only folder."""
    mode = "mode=ro" if Path(f"{path.resolve()}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True, factory=Connection)
