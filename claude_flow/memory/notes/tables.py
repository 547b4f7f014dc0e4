"""The `memory` table and its index, in a file of ours or of KAOS's."""

from weakref import WeakKeyDictionary

from claude_flow._text import folded
from claude_flow.memory.formats.digests import digest
from claude_flow.memory.formats.notes import MIGRATIONS
from claude_flow.memory.search import text
from claude_flow.memory.sqlite.connection import Sql
from claude_flow.memory.sqlite.schema import Schema
from claude_flow.memory.versions import ledger
from claude_flow.memory.versions.version import milliseconds

NOW = "strftime('%Y-%m-%dT%H:%M:%f', 'now')"
# The time comes first, so that each new id lands at the end of its index.
NEW_UID = "printf('%08x', strftime('%s', 'now')) || lower(hex(randomblob(10)))"
OWN_INDEX, INDEX_BESIDE_KAOS = "memory_fts", "cf_notes_fts"

_SAID = "agent_id, type, key, content, metadata, domain"


_layouts = WeakKeyDictionary[Sql, str | None]()


def is_kaos(sql: Sql) -> bool:
    """Whether KAOS made the `memory` table. Its own index, `memory_fts`, is left to it."""
    return _layout(sql) == "notes_in_kaos"


def index_name(sql: Sql) -> str:
    return INDEX_BESIDE_KAOS if _layout(sql) else OWN_INDEX


def table(sql: Sql) -> str:
    """Where the notes are. Some other program may have a `memory` table of its own."""
    return "cf_notes" if _layout(sql) == "notes_apart" else "memory"


def _layout(sql: Sql) -> str | None:
    """What the first migration found in the file. Nearly every statement asks."""
    if sql not in _layouts:
        marks = "SELECT key FROM cf_meta WHERE key IN ('notes_in_kaos', 'notes_apart')"
        _layouts[sql] = sql.value(marks)
    return _layouts[sql]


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
        written, scope = (
            milliseconds(str(created_at)),
            ledger.scope_of("note", folded(domain and str(domain))),
        )
        sighting = ledger.Sighting(0, "", digest(repr((said, domain))), written, scope)
    ledger.record(sql, "note", uid, sighting)


NOTES = Schema(
    "notes",
    MIGRATIONS,
    {"notes": _reindex, "note_versions": _follow_version},
)
