"""The SQLite file: finding it as it now is, and transactions that many writers can share."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock

from claude_flow._files import is_writable
from claude_flow._fork import Mutex, PerProcess, no_fork
from claude_flow.errors import InvalidInputError, StoreError
from claude_flow.memory.sqlite.connection import WAIT_SECONDS, Sql, close_inherited, connect
from claude_flow.memory.sqlite.schema import Schema

_LOCK_POLL_SECONDS = 0.002


class Database:
    """One connection, shared by threads. It follows the file if that is replaced or deleted."""

    def __init__(self, source: Path | sqlite3.Connection) -> None:
        self._mutex = Mutex()
        self._fixed = isinstance(source, sqlite3.Connection) or str(source) == ":memory:"
        """Whether the connection is never reopened or closed: it is the caller's, or in memory."""
        self._connection: sqlite3.Connection | None = None
        self._opened_as: object = None
        self._is_copy = False
        self.epoch = 0
        """Changes when the connection does, so that caches know to start again."""
        if isinstance(source, sqlite3.Connection):
            self._connection = source
            self.path = Path(Sql(source)("PRAGMA database_list").fetchone()[2] or ":memory:")
        elif self._fixed:
            self._connection, self.path = connect(":memory:"), source
        else:
            self.path = source.absolute()
        self._file_lock = PerProcess(partial(_file_lock, self.path))

    def close(self) -> None:
        with self._mutex, no_fork():
            if self._connection and not self._fixed:
                self._connection.close()
                self._connection = None

    def __del__(self) -> None:
        """Left to itself, a connection would keep its files open until the collector came."""
        if self._connection and not self._fixed:
            self._connection.close()

    def exists(self) -> bool:
        return self._fixed or os.access(self.path, os.F_OK)

    @property
    def writable(self) -> bool:
        """Whether the last read was of a real file that takes writes."""
        return not self._is_copy

    @contextmanager
    def read(self, schema: Schema) -> Iterator[Sql]:
        """A consistent, fully indexed view. A missing file reads as empty and is not created."""
        with self._mutex, self._explained():
            with no_fork():
                connection = self._open()
                sql = Sql(connection)
                is_behind = schema.is_outdated(sql) or schema.has_changes(sql)
            if is_behind:
                with self._transaction(connection, [schema]):
                    pass
            with no_fork():
                sql("SAVEPOINT cf_read")
                try:
                    yield sql
                finally:
                    if connection.in_transaction:
                        sql("RELEASE cf_read")

    @contextmanager
    def write(self, *schemas: Schema, commit: bool = True) -> Iterator[Sql]:
        """All or nothing. Inside a caller's open transaction, committing is left to the caller."""
        with self._mutex, self._explained():
            if not self.exists():
                self._create()
            with no_fork():
                connection = self._open()
            if self._is_copy:
                raise StoreError(f"The memory database {self.path} is read-only.")
            with self._transaction(connection, schemas, commit) as sql:
                yield sql

    def check(self, *schemas: Schema) -> None:
        """Raise if the file is damaged, or too new. Nothing is migrated or indexed."""
        with self._mutex, self._explained(), no_fork():
            sql = Sql(self._open())
            for schema in schemas:
                schema.version(sql)
            if (verdict := sql.value("PRAGMA quick_check(1)")) != "ok":
                raise sqlite3.DatabaseError(f"it is damaged: {verdict}")

    @contextmanager
    def exclusive(self) -> Iterator[None]:
        """Hold off our other writers, in every process, while something else writes the file."""
        with self._mutex, self._explained(), self._lock():
            yield

    @contextmanager
    def _transaction(
        self, connection: sqlite3.Connection, schemas: Sequence[Schema], commit: bool = True
    ) -> Iterator[Sql]:
        sql, nested = Sql(connection), connection.in_transaction
        unshared = nested or self._is_copy or str(self.path) == ":memory:"
        with nullcontext() if unshared else self._lock(), no_fork():
            outdated = any(schema.is_outdated(sql) for schema in schemas)
            if outdated and not (self._fixed or self._is_copy):
                self._adopt(sql)
            sql("SAVEPOINT cf_write" if nested else "BEGIN IMMEDIATE")
            try:
                for schema in schemas:
                    if outdated:
                        schema.migrate(sql)
                    schema.catch_up(sql)
                yield sql
                for schema in schemas:
                    schema.catch_up(sql)
                if commit:
                    sql("RELEASE cf_write" if nested else "COMMIT")
            except BaseException:
                commit = False
                raise
            finally:
                if not commit and connection.in_transaction:
                    sql("ROLLBACK TO cf_write" if nested else "ROLLBACK")
                    if nested:
                        sql("RELEASE cf_write")

    def _lock(self) -> AbstractContextManager[object]:
        """Keeps our writers apart, across processes. Raises `TimeoutError` if no turn comes.

        SQLite before 3.51.3 can lose a commit that races with another connection's checkpoint.
        Checkpoints run inside COMMIT, so a lock held across COMMIT closes the race.
        """
        return self._file_lock.get().acquire(WAIT_SECONDS, _LOCK_POLL_SECONDS)

    def _create(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Exclusively, because closing an existing file would drop this process's SQLite locks.
        with self._lock(), suppress(FileExistsError):
            self.path.resolve().touch(mode=0o600, exist_ok=False)

    def _adopt(self, sql: Sql) -> None:
        for suffix in ("", "-wal", "-shm"):
            # A side file may be missing, and another user's file stays as it is.
            with suppress(FileNotFoundError, PermissionError):
                Path(f"{self.path.resolve()}{suffix}").chmod(0o600)
        sql("PRAGMA journal_mode = WAL").fetchall()

    def _open(self) -> sqlite3.Connection:
        if self._fixed and self._connection:
            return self._connection
        try:
            stat = self.path.stat()
        except FileNotFoundError:
            stat = None
        writable = is_writable(self.path)
        identity = os.getpid(), stat and (stat.st_ino, writable or stat.st_mtime_ns)
        if self._connection is None or identity != self._opened_as:
            self.close()
            close_inherited()
            self._connection = connect(self.path) if writable else self._copy(exists=bool(stat))
            self._opened_as, self._is_copy = identity, not writable
            self.epoch += 1
        return self._connection

    def _copy(self, *, exists: bool) -> sqlite3.Connection:
        """A private copy in memory, which can be indexed though the file cannot."""
        copy = connect(":memory:")
        if exists:
            mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
            with closing(sqlite3.connect(f"{self.path.as_uri()}?{mode}", uri=True)) as original:
                original.backup(copy)
        return copy

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeEncodeError:
            raise InvalidInputError("Text must be valid Unicode, not a lone surrogate.") from None
        except (sqlite3.Error, OSError) as error:
            raise StoreError(f"The memory database {self.path} {_cause(error)}.") from error


class InDatabase:
    """What the lessons and the notes have in common: a database that can be closed."""

    _database: Database

    @property
    def path(self) -> Path:
        """The database file."""
        return self._database.path

    def close(self) -> None:
        """Close the file. A connection that you passed in stays open."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()


def _file_lock(database: Path) -> BaseFileLock:
    return FileLock(f"{database.resolve()}-lock", mode=0o600)


def _cause(error: sqlite3.Error | OSError) -> str:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if isinstance(error, TimeoutError) or code == sqlite3.SQLITE_BUSY:
        return "is locked by another writer"
    if "no such module: fts5" in str(error):
        return (
            "cannot be used, because this Python's SQLite was built without FTS5. "
            "Use a Python from python.org, uv or conda-forge"
        )
    return {
        sqlite3.SQLITE_NOTADB: "is not a SQLite database. Choose another path",
        sqlite3.SQLITE_CORRUPT: "is damaged. Restore a backup, or move it aside",
        sqlite3.SQLITE_READONLY: "is read-only, or its folder is",
        sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
        sqlite3.SQLITE_IOERR: f"cannot be written or read, perhaps as the disk is full: {error}",
    }.get(code, f"cannot be used: {error}")
