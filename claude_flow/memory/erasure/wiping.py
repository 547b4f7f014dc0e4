"""Clearing deleted text out of the search indexes, the free pages and the write-ahead log."""

from claude_flow.errors import StoreError
from claude_flow.memory.changes.merging import WIPE_IS_DUE
from claude_flow.memory.notes.tables import INDEX_BESIDE_KAOS, NOTES, OWN_INDEX
from claude_flow.memory.sqlite.connection import Sql
from claude_flow.memory.sqlite.database import Database
from claude_flow.memory.sqlite.schema import Schema, set_meta


def wipe(database: Database, *schemas: Schema) -> None:
    """Each step is a turn of its own."""
    for index in ("cf_lessons_fts", *([OWN_INDEX, INDEX_BESIDE_KAOS] if NOTES in schemas else [])):
        with database.write(*schemas) as sql:
            if sql.value("SELECT 1 FROM sqlite_master WHERE name = ?", index):
                # A deletion only adds a marker to the index, and the marker repeats the words.
                sql(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
    with database.exclusive(), database.connection() as connection:
        connection.execute("VACUUM")
    with database.exclusive(), database.connection() as connection:
        is_in_use = Sql(connection).value("PRAGMA wal_checkpoint(TRUNCATE)")
    if is_in_use:
        raise StoreError(
            f"The records are gone, but their bytes are still in {database.path}, because another "
            "program is reading it. Run the command again when that has finished."
        )
    with database.write(*schemas) as sql:
        set_meta(sql, WIPE_IS_DUE, 0)


def other_tables_holding(database: Database, text: str) -> list[str]:
    """Tables that are not ours alone. By now, a row in one that holds the text is not ours."""
    with database.connection() as connection:
        sql = Sql(connection)
        tables = sql(
            """SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage
            AND name NOT GLOB 'cf_*' AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'memory_fts_*'
            AND name NOT IN ('pattern_embeddings', 'consolidation_runs', 'task_trajectories')"""
        )
        return [table for (table,) in tables.fetchall() if _holds(sql, table, text)]


def _holds(sql: Sql, table: str, text: str) -> bool:
    columns = sql("SELECT name FROM pragma_table_info(?)", table).fetchall()
    tests = " OR ".join(f"instr({_quoted(column)}, ?1)" for (column,) in columns)
    if table == "patterns":
        tests = f"({tests}) AND id NOT IN (SELECT id FROM cf_lessons)"
    return bool(sql.value(f"SELECT 1 FROM {_quoted(table)} WHERE {tests} LIMIT 1", text))


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
