"""A set of tables: its format version, its migrations, and keeping its index up to date."""

import math
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from claude_flow.memory.sqlite.connection import Sql

_CHANGES_AT_ONCE = 500


@dataclass(frozen=True)
class Schema:
    """Other programs write these tables, and cannot run Python.

    So triggers only log what changed in `cf_changes`, and we catch up before the next read and at
    the end of every write. A migration leaves its indexing there too.
    """

    name: str
    migrations: Sequence[Callable[[Sql], None]]
    followers: Mapping[str, Callable[[Sql, Any], None]]
    """What to do with a changed row's id, by its source. Earlier sources are followed first."""

    def version(self, sql: Sql) -> int:
        """The file's format, or 0 if it lacks these tables. Raises if it is too new."""
        try:
            version = sql.value("SELECT value FROM cf_meta WHERE key = ?", f"{self.name}_format")
        except sqlite3.OperationalError as error:
            if "no such table" not in str(error):
                raise
            return 0
        if (version or 0) > len(self.migrations):
            raise sqlite3.DatabaseError(
                f"its {self.name} are in format {version}, newer than this release reads. "
                "Upgrade claude-flow"
            )
        return int(version or 0)

    def is_outdated(self, sql: Sql) -> bool:
        return self.version(sql) < len(self.migrations)

    def migrate(self, sql: Sql) -> None:
        sql(
            """CREATE TABLE IF NOT EXISTS cf_meta
            (key TEXT PRIMARY KEY, value INTEGER) WITHOUT ROWID"""
        )
        sql("CREATE TABLE IF NOT EXISTS cf_changes (source TEXT NOT NULL, id)")
        sql("CREATE INDEX IF NOT EXISTS cf_changes_by_source ON cf_changes (source)")
        for migration in self.migrations[self.version(sql) :]:
            migration(sql)
        set_meta(sql, f"{self.name}_format", len(self.migrations))

    def has_changes(self, sql: Sql) -> bool:
        return self._waiting(sql) is not None

    def catch_up(self, sql: Sql, until: float = math.inf) -> bool:
        """Follow every change. False if some are left at the time `until`."""
        while source := self._waiting(sql):
            if time.monotonic() > until:
                return False
            self.follow(sql, source, _CHANGES_AT_ONCE)
        return True

    def follow(self, sql: Sql, source: str, most: int = -1) -> None:
        """Follow the changes of one source, oldest first."""
        statement = "SELECT rowid, id FROM cf_changes WHERE source = ? ORDER BY rowid LIMIT ?"
        if changes := sql(statement, source, most).fetchall():
            sql("DELETE FROM cf_changes WHERE source = ? AND rowid <= ?", source, changes[-1][0])
            for row_id in dict.fromkeys(row_id for _, row_id in changes):
                self.followers[source](sql, row_id)

    def _waiting(self, sql: Sql) -> str | None:
        if not sql.value("SELECT 1 FROM cf_changes LIMIT 1"):
            return None
        statement = "SELECT 1 FROM cf_changes WHERE source = ? LIMIT 1"
        return next((each for each in self.followers if sql.value(statement, each)), None)


def get_meta(sql: Sql, name: str) -> int:
    return int(sql.value("SELECT value FROM cf_meta WHERE key = ?", name) or 0)


def set_meta(sql: Sql, name: str, value: int) -> None:
    sql("REPLACE INTO cf_meta VALUES (?, ?)", name, value)
