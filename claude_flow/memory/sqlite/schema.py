"""A set of tables: its format version, its migrations, and keeping its index up to date."""

import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from claude_flow.memory.sqlite.connection import Sql


@dataclass(frozen=True)
class Schema:
    """Other programs write these tables, and cannot run Python.

    So triggers only log what changed in `cf_changes`, and `reindex` catches up before the next read
    and at the end of every write.
    """

    name: str
    migrations: Sequence[Callable[[Sql], None]]
    reindex: Callable[[Sql, Any], None]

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
        for migration in self.migrations[self.version(sql) :]:
            migration(sql)
        sql("REPLACE INTO cf_meta VALUES (?, ?)", f"{self.name}_format", len(self.migrations))

    def has_changes(self, sql: Sql) -> bool:
        return bool(sql.value("SELECT 1 FROM cf_changes WHERE source = ? LIMIT 1", self.name))

    def catch_up(self, sql: Sql) -> None:
        """Index every row that has changed."""
        if changed := sql("SELECT id FROM cf_changes WHERE source = ?", self.name).fetchall():
            for (row_id,) in dict.fromkeys(changed):
                self.reindex(sql, row_id)
            sql("DELETE FROM cf_changes WHERE source = ?", self.name)


def track_changes(sql: Sql, source: str, table: str, key: str, columns: str) -> None:
    """Log inserts, deletes and updates of `columns`. A REPLACE is seen through its insert."""
    for event, rows in (
        ("INSERT", ["new"]),
        ("DELETE", ["old"]),
        (f"UPDATE OF {key}, {columns}", ["old", "new"]),
    ):
        values = ", ".join(f"('{source}', {row}.{key})" for row in rows)
        sql(
            f"CREATE TRIGGER cf_{source}_{event[:6].lower()} AFTER {event} ON {table} "
            f"BEGIN INSERT INTO cf_changes VALUES {values}; END"
        )
