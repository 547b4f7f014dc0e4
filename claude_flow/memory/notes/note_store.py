"""The `memory` table, its index, and the statements on them."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from claude_flow.memory.notes.note import MemoryEntry
from claude_flow.memory.search import text
from claude_flow.memory.sqlite.connection import Sql
from claude_flow.memory.sqlite.schema import Schema, track_changes

RUN_KEY_PREFIX = "claude-flow:"
"""Notes that a verified run wrote are keyed by this and the id of the run's lesson."""

_FIELDS = tuple(MemoryEntry.model_fields)
_COLUMNS = ", ".join(f"m.{name}" for name in _FIELDS)
_NEWEST_FIRST = "ORDER BY m.created_at DESC, m.memory_id DESC"
_WRITTEN = "coalesce(m.written_at, m.created_at)"
_LAST_UNDER_THE_KEY = f"coalesce((SELECT max({_WRITTEN}) FROM memory m WHERE key = ?3), '')"
_NOW = "strftime('%Y-%m-%dT%H:%M:%f', 'now')"
# The time comes first, so that each new id lands at the end of its index.
_NEW_UID = "printf('%08x', strftime('%s', 'now')) || lower(hex(randomblob(10)))"


def _format_1(sql: Sql) -> None:
    if sql.value("SELECT 1 FROM sqlite_master WHERE name IN ('memory', 'memory_fts')"):
        raise sqlite3.DatabaseError("another program has a `memory` table in it. Use another file")
    sql(
        f"""CREATE TABLE memory (
            memory_id INTEGER PRIMARY KEY AUTOINCREMENT,
            agent_id TEXT NOT NULL,
            type TEXT NOT NULL DEFAULT 'observation',
            key TEXT,
            content TEXT NOT NULL,
            metadata TEXT NOT NULL DEFAULT '{{}}',
            created_at TEXT NOT NULL DEFAULT ({_NOW}),
            domain TEXT,
            uid TEXT NOT NULL UNIQUE DEFAULT ({_NEW_UID}),
            verbatim INTEGER NOT NULL DEFAULT 0)"""
    )
    sql("CREATE INDEX cf_notes_by_time ON memory (created_at)")
    sql("CREATE INDEX cf_notes_by_key ON memory (key, created_at) WHERE key IS NOT NULL")
    sql(
        "CREATE VIRTUAL TABLE memory_fts "
        "USING fts5(content, key, parts, tokenize = 'porter unicode61')"
    )
    track_changes(sql, "notes", "memory", "memory_id", "content, key")


def _format_2(sql: Sql) -> None:
    """`written_at` is `created_at`, except that among notes with one key it never goes back."""
    sql("ALTER TABLE memory ADD COLUMN written_at TEXT")


def _reindex(sql: Sql, memory_id: int) -> None:
    sql("DELETE FROM memory_fts WHERE rowid = ?", memory_id)
    if row := sql("SELECT content, key FROM memory WHERE memory_id = ?", memory_id).fetchone():
        content, key = str(row[0]), str(row[1] or "")
        both = f"{content} {key}"
        sql(
            "INSERT INTO memory_fts (rowid, content, key, parts) VALUES (?, ?, ?, ?)",
            memory_id,
            " ".join(text.words(content)),
            " ".join(text.words(key)),
            " ".join(text.parts(both) + text.characters(both)),
        )


NOTES = Schema("notes", [_format_1, _format_2], _reindex)


@dataclass(frozen=True)
class Filter:
    """For each column, the values to accept."""

    columns: dict[str, list[str]]
    skip_run_notes: bool = False

    @property
    def where(self) -> str:
        tests = [f"m.{name} IN ({', '.join('?' * len(v))})" for name, v in self.columns.items()]
        if self.skip_run_notes:
            tests.append(f"coalesce(m.key, '') NOT GLOB '{RUN_KEY_PREFIX}*'")
        return " AND ".join(tests) or "1"

    @property
    def values(self) -> list[str]:
        return [value for values in self.columns.values() for value in values]


def insert(sql: Sql, note: dict[str, Any]) -> int | None:
    """The new note's id, or None if a note with its `uid` is there already."""
    cursor = sql(
        f"""INSERT INTO memory
            (agent_id, type, key, content, metadata, domain, verbatim, created_at, uid, written_at)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, coalesce(?8, {_NOW}), coalesce(?9, {_NEW_UID}),
            coalesce(?8, max({_NOW}, {_LAST_UNDER_THE_KEY})))
        ON CONFLICT (uid) DO NOTHING""",
        *(note[name] for name in ("agent_id", "type", "key", "content")),
        json.dumps(note["metadata"], ensure_ascii=False),
        *(note.get(name) for name in ("domain", "verbatim", "created_at", "uid")),
    )
    return cursor.lastrowid if cursor.rowcount else None


def get(sql: Sql, memory_id: int) -> MemoryEntry | None:
    row = sql(f"SELECT {_COLUMNS} FROM memory m WHERE memory_id = ?", memory_id).fetchone()
    return _entry(row) if row else None


def delete(sql: Sql, memory_id: int) -> bool:
    return sql("DELETE FROM memory WHERE memory_id = ?", memory_id).rowcount > 0


def delete_result_of(sql: Sql, task_id: str) -> None:
    sql(
        f"""DELETE FROM memory WHERE key GLOB '{RUN_KEY_PREFIX}*' AND type = 'result'
        AND json_valid(metadata) AND json_extract(metadata, '$.task_id') = ?""",
        task_id,
    )


def newest(sql: Sql, only: Filter, limit: int, offset: int = 0) -> list[MemoryEntry]:
    statement = f"SELECT {_COLUMNS} FROM memory m WHERE {only.where} {_NEWEST_FIRST}"
    return list(map(_entry, sql(f"{statement} LIMIT ? OFFSET ?", *only.values, limit, offset)))


def latest(sql: Sql, only: Filter) -> MemoryEntry | None:
    """Among notes with one key, the last to be written, whatever the clock did."""
    order = f"ORDER BY {_WRITTEN} DESC, m.memory_id DESC LIMIT 1"
    memory_id = sql.value(
        f"SELECT m.memory_id FROM memory m WHERE {only.where} {order}", *only.values
    )
    return get(sql, memory_id) if memory_id else None


def containing(sql: Sql, literal: str, only: Filter, limit: int) -> list[MemoryEntry]:
    statement = f"SELECT {_COLUMNS} FROM memory m WHERE instr(m.content, ?) AND {only.where}"
    rows = sql(f"{statement} {_NEWEST_FIRST} LIMIT ?", literal, *only.values, limit)
    return list(map(_entry, rows))


def matching(sql: Sql, expression: str, only: Filter, limit: int) -> Iterator[MemoryEntry]:
    """Best first by BM25, the later first under one key. A text is read when it is reached."""
    join = "" if only.where == "1" else "CROSS JOIN memory m ON m.memory_id = memory_fts.rowid"
    ids = sql(
        f"""SELECT memory_fts.rowid FROM memory_fts {join} WHERE memory_fts MATCH ? AND {only.where}
        ORDER BY bm25(memory_fts), memory_fts.rowid DESC LIMIT ?""",
        expression,
        *only.values,
        limit,
    )
    ranked = [memory_id for (memory_id,) in ids]
    return filter(None, (get(sql, memory_id) for memory_id in _later_first(sql, ranked)))


def _later_first(sql: Sql, ids: list[int]) -> list[int]:
    """Notes that share a key trade places, so that they come from the latest to the earliest."""
    rows = sql(
        f"""SELECT m.key, json_group_array(m.memory_id) FROM json_each(?) wanted
        CROSS JOIN memory m ON m.memory_id = wanted.value
        WHERE m.key NOT GLOB '{RUN_KEY_PREFIX}*' GROUP BY m.key HAVING count(*) > 1""",
        json.dumps(ids),
    )
    swaps: dict[int, int] = {}
    for _, group in rows.fetchall():
        order = f"""SELECT m.memory_id FROM memory m
            WHERE m.memory_id IN (SELECT value FROM json_each(?))
            ORDER BY {_WRITTEN} DESC, m.memory_id DESC"""
        by_time = [memory_id for (memory_id,) in sql(order, group)]
        swaps |= zip([each for each in ids if each in by_time], by_time, strict=True)
    return [swaps.get(each, each) for each in ids]


def everything(sql: Sql) -> Iterator[tuple[MemoryEntry, bool]]:
    """Each note, oldest first, and whether it was stored without scrubbing."""
    rows = sql(f"SELECT {_COLUMNS}, m.verbatim FROM memory m ORDER BY created_at, memory_id")
    return ((_entry(row[:-1]), bool(row[-1])) for row in rows)


def counts(sql: Sql) -> dict[str, int]:
    return dict(sql("SELECT type, count(*) FROM memory GROUP BY type").fetchall())


def _entry(row: tuple[Any, ...]) -> MemoryEntry:
    fields = dict(zip(_FIELDS, row, strict=True))
    try:
        metadata = json.loads(fields["metadata"])
    except (ValueError, RecursionError):
        metadata = fields["metadata"]
    fields["metadata"] = metadata if isinstance(metadata, dict) else {"value": metadata}
    return MemoryEntry(**fields)
