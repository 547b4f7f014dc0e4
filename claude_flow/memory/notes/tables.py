"""The `memory` table and its index, in a file of ours or of KAOS's."""

from claude_flow.memory.changes import ledger
from claude_flow.memory.changes.version import milliseconds
from claude_flow.memory.scrub import digest
from claude_flow.memory.search import text
from claude_flow.memory.sqlite.connection import Sql
from claude_flow.memory.sqlite.schema import Schema, get_meta, set_meta, track_changes

NOW = "strftime('%Y-%m-%dT%H:%M:%f', 'now')"
# The time comes first, so that each new id lands at the end of its index.
NEW_UID = "printf('%08x', strftime('%s', 'now')) || lower(hex(randomblob(10)))"
OWN_INDEX, INDEX_BESIDE_KAOS = "memory_fts", "cf_notes_fts"

_KAOS_COLUMNS = ["memory_id", "agent_id", "type", "key", "content", "metadata", "created_at"]
_SAID = "agent_id, type, key, content, metadata, domain"


def is_kaos(sql: Sql) -> bool:
    """Whether KAOS made the `memory` table. Its own index, `memory_fts`, is left to it."""
    return bool(get_meta(sql, "notes_in_kaos"))


def index_name(sql: Sql) -> str:
    return (
        INDEX_BESIDE_KAOS if get_meta(sql, "notes_in_kaos") or table(sql) != "memory" else OWN_INDEX
    )


def table(sql: Sql) -> str:
    """Where the notes are. Some other program may have a `memory` table of its own."""
    return "cf_notes" if get_meta(sql, "notes_apart") else "memory"


def _format_1(sql: Sql) -> None:
    if [row[1] for row in sql("PRAGMA table_info(memory)")] == _KAOS_COLUMNS:
        _extend_kaos_table(sql)
    else:
        if sql.value("SELECT 1 FROM sqlite_master WHERE lower(name) IN ('memory', 'memory_fts')"):
            set_meta(sql, "notes_apart", 1)
        sql(
            f"""CREATE TABLE {table(sql)} (
                memory_id INTEGER PRIMARY KEY AUTOINCREMENT,
                agent_id TEXT NOT NULL,
                type TEXT NOT NULL DEFAULT 'observation',
                key TEXT,
                content TEXT NOT NULL,
                metadata TEXT NOT NULL DEFAULT '{{}}',
                created_at TEXT NOT NULL DEFAULT ({NOW}),
                domain TEXT,
                uid TEXT NOT NULL UNIQUE DEFAULT ({NEW_UID}),
                verbatim INTEGER NOT NULL DEFAULT 0)"""
        )
    sql(f"CREATE INDEX cf_notes_by_time ON {table(sql)} (created_at)")
    sql(f"CREATE INDEX cf_notes_by_key ON {table(sql)} (key, created_at) WHERE key IS NOT NULL")


def _extend_kaos_table(sql: Sql) -> None:
    for column in ("domain TEXT", "uid TEXT", "verbatim INTEGER NOT NULL DEFAULT 0"):
        sql(f"ALTER TABLE {table(sql)} ADD COLUMN {column}")
    sql(f"CREATE UNIQUE INDEX cf_notes_by_uid ON {table(sql)} (uid)")
    set_meta(sql, "notes_in_kaos", 1)


def _format_2(sql: Sql) -> None:
    """`written_at` is `created_at`, except that among notes with one key it never goes back."""
    sql(f"ALTER TABLE {table(sql)} ADD COLUMN written_at TEXT")


def _format_3(sql: Sql) -> None:
    """The ledger, and an index with the columns that KAOS expects, should it open our file."""
    ledger.create(sql)
    sql(f"DROP TABLE IF EXISTS {index_name(sql)}")
    sql(
        f"""CREATE VIRTUAL TABLE {index_name(sql)} USING fts5(content, key, parts, type UNINDEXED,
        agent_id UNINDEXED, memory_id UNINDEXED, created_at UNINDEXED,
        tokenize = 'porter unicode61')"""
    )
    track_changes(sql, "notes", table(sql), "memory_id", "content, key")
    track_changes(sql, "note_versions", table(sql), "uid", _SAID)
    sql(f"INSERT INTO cf_changes SELECT 'notes', memory_id FROM {table(sql)} ORDER BY memory_id")
    sql(f"INSERT INTO cf_changes SELECT 'note_versions', uid FROM {table(sql)} ORDER BY memory_id")


def _reindex(sql: Sql, memory_id: int) -> None:
    index = index_name(sql)
    sql(f"DELETE FROM {index} WHERE rowid = ?", memory_id)
    statement = (
        f"SELECT content, key, uid, agent_id, created_at FROM {table(sql)} WHERE memory_id = ?"
    )
    if not (row := sql(statement, memory_id).fetchone()):
        return
    content, key, uid = str(row[0]), str(row[1] or ""), row[2]
    both = f"{content} {key}"
    sql(
        f"INSERT INTO {index} (rowid, memory_id, content, key, parts) VALUES (?1, ?1, ?, ?, ?)",
        memory_id,
        " ".join(text.words(content)),
        " ".join(text.words(key)),
        " ".join(text.parts(both) + text.characters(both)),
    )
    if uid is None:  # KAOS wrote it. Copies of the file all give it the same one.
        uid = digest(repr((memory_id, *row[3:])))
        sql(f"UPDATE {table(sql)} SET uid = ? WHERE memory_id = ?", uid, memory_id)


def _follow_version(sql: Sql, uid: str | None) -> None:
    if uid is None:
        return
    sighting = None
    if row := sql(f"SELECT {_SAID}, created_at FROM {table(sql)} WHERE uid = ?", uid).fetchone():
        *said, domain, created_at = row
        written, scope = milliseconds(str(created_at)), ledger.scope_of("note", domain)
        sighting = ledger.Sighting(0, "", digest(repr((said, domain))), written, scope)
    ledger.record(sql, "note", uid, sighting)


NOTES = Schema(
    "notes",
    [_format_1, _format_2, _format_3],
    {"notes": _reindex, "note_versions": _follow_version},
)
