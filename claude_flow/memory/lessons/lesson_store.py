"""Statements on lessons and rules, with their vectors, links and counters."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from claude_flow.memory.lessons.lesson import Lesson, timestamp
from claude_flow.memory.lessons.models import Evidence, Kind, Sort
from claude_flow.memory.lessons.tables import COLUMNS, IS_LESSON, IS_RECORD, VECTOR_LABEL
from claude_flow.memory.sqlite.connection import Sql

_ORDER = {"created_at": "p.created_at", "confidence": "p.confidence", "usage": "p.usage_count"}
_INDEXED = "cf_lessons l CROSS JOIN patterns p ON p.id = l.id"


def get(sql: Sql, lesson_id: str) -> Lesson | None:
    return next(_select(sql, "patterns p", "p.id = ?", lesson_id), None)


def get_or_heir(sql: Sql, lesson_id: str) -> Lesson | None:
    """The lesson, or the one that it was merged into."""
    if lesson := get(sql, lesson_id):
        return lesson
    mentions = mentioning(sql, lesson_id)
    return next((m for m in mentions if any(e.get("id") == lesson_id for e in m.history)), None)


def with_key(sql: Sql, key: str) -> list[Lesson]:
    return list(_select(sql, _INDEXED, "l.key = ?", key, tail="ORDER BY l.doc DESC"))


def with_saying(sql: Sql, saying: str) -> Lesson | None:
    return next(_select(sql, _INDEXED, "l.saying = ?", saying, tail="ORDER BY l.doc"), None)


def twins_of(sql: Sql, rule_id: str) -> list[str]:
    """The ids of other rules with the same words and scope."""
    statement = """SELECT id FROM cf_lessons
        WHERE saying = (SELECT saying FROM cf_lessons WHERE id = ?1) AND id != ?1"""
    return [id for (id,) in sql(statement, rule_id)]


def mentioning(sql: Sql, words: str) -> list[Lesson]:
    """Those whose stored JSON holds this text. It reads the whole table."""
    encoded = json.dumps(words, ensure_ascii=False)
    return list(_select(sql, "patterns p", "instr(p.pattern_data, ?)", encoded))


def rules(sql: Sql, tier: str, domain: str | None, agent: str | None, limit: int) -> list[Lesson]:
    """The rules of exactly this domain that hold for this agent, the most trusted first."""
    where = """l.tier = ? AND l.domain IS ?
        AND coalesce(json_extract(p.pattern_data, '$.agent'), ?3, '') = coalesce(?3, '')"""
    tail = "ORDER BY p.confidence DESC, l.doc DESC LIMIT ?"
    return list(_select(sql, _INDEXED, where, tier, domain, agent, limit, tail=tail))


class Selection(NamedTuple):
    """None accepts anything."""

    domain: str | None = None
    kind: Kind | None = None
    evidence: Evidence | None = None
    review: bool | None = None


def listing(sql: Sql, sort: Sort, limit: int, only: Selection) -> list[Lesson]:
    """Rules come only when they are asked for, by kind or as awaiting review."""
    columns = {"domain": only.domain, "kind": only.kind, "evidence": only.evidence}
    columns = {name: value for name, value in columns.items() if value is not None}
    tests = [f"{name} = ?" for name in columns]
    if only.review is not None:
        tests.append("review IS NOT NULL" if only.review else "review IS NULL")
    # Not a join, which would read the table out of order.
    where = (
        f"p.id IN (SELECT id FROM cf_lessons WHERE {' AND '.join(tests)})"
        if tests
        else "p.id IS NOT NULL"
    )
    if not (only.kind or only.review):
        where += f" AND {IS_LESSON}"
    tail = f"ORDER BY {_ORDER[sort]} DESC, p.rowid DESC LIMIT ?"
    return list(_select(sql, "patterns p", where, *columns.values(), limit, tail=tail))


def ids(sql: Sql) -> Iterator[str]:
    """Of every lesson and rule, oldest first."""
    statement = f"SELECT id FROM patterns p WHERE {IS_RECORD} ORDER BY created_at, id"
    return (str(id) for (id,) in sql(statement))


def merged_away(sql: Sql) -> set[str]:
    """The ids in any lesson's history."""
    heirs = _select(sql, "patterns p", """instr(p.pattern_data, '"merged"')""")
    return {str(entry.get("id")) for heir in heirs for entry in heir.history}


def _select(sql: Sql, tables: str, where: str, *values: object, tail: str = "") -> Iterator[Lesson]:
    statement = f"SELECT {COLUMNS} FROM {tables} WHERE {IS_RECORD} AND {where} {tail}"
    return map(Lesson.from_row, sql(statement, *values))


def id_is_taken(sql: Sql, lesson_id: str) -> bool:
    return bool(sql.value("SELECT 1 FROM patterns WHERE id = ?", lesson_id))


def save(sql: Sql, lesson: Lesson) -> None:
    # Not REPLACE, which would take the lesson's vector and links with it.
    sql(
        """INSERT INTO patterns
            (id, type, pattern_data, confidence, usage_count, created_at, last_used)
        VALUES (?1, ?7, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO UPDATE SET
            pattern_data = ?2, confidence = ?3, usage_count = ?4, created_at = ?5,
            last_used = ?6, type = ?7""",
        lesson.id,
        json.dumps(lesson.data, ensure_ascii=False).encode(errors="backslashreplace").decode(),
        lesson.confidence,
        lesson.usage_count,
        lesson.created_at,
        lesson.last_used,
        lesson.row_type,
    )


def delete(sql: Sql, lesson_id: str) -> bool:
    return sql(f"DELETE FROM patterns AS p WHERE id = ? AND {IS_RECORD}", lesson_id).rowcount > 0


def mark_used(sql: Sql, lesson_id: str) -> None:
    statement = "UPDATE patterns SET usage_count = usage_count + 1, last_used = ? WHERE id = ?"
    sql(statement, timestamp(), lesson_id)


def vectors_after(sql: Sql, doc: int, size: int, limit: int) -> list[tuple[int, str, bytes | None]]:
    """Lessons indexed since `doc`, each with its vector if we made that vector."""
    return sql(
        """SELECT l.doc, l.id, e.vector FROM cf_lessons l LEFT JOIN pattern_embeddings e
        ON e.id = l.id AND e.model = ? AND typeof(e.vector) = 'blob' AND length(e.vector) = ?
        WHERE l.doc > ? ORDER BY l.doc LIMIT ?""",
        VECTOR_LABEL,
        size,
        doc,
        limit,
    ).fetchall()


def save_vector(sql: Sql, doc: int, vector: bytes) -> None:
    """Does nothing if the lesson has changed or gone since it was read as `doc`."""
    sql(
        """REPLACE INTO pattern_embeddings (id, model, dims, vector)
        SELECT id, ?, ?, ? FROM cf_lessons WHERE doc = ?""",
        VECTOR_LABEL,
        len(vector) // 4,
        vector,
        doc,
    )


def links(sql: Sql) -> list[tuple[str, str, str, float]]:
    return sql(
        """SELECT src_id, dst_id, relation, weight FROM pattern_links
        WHERE src_id IN (SELECT id FROM cf_lessons) AND dst_id IN (SELECT id FROM cf_lessons)
        ORDER BY 1, 2, 3"""
    ).fetchall()


def link(sql: Sql, one: str, other: str, relation: str, weight: float = 1) -> bool:
    """Link two lessons, unless one is missing or they are linked already."""
    added = sql(
        """INSERT OR IGNORE INTO pattern_links (src_id, dst_id, relation, weight)
        SELECT ?1, ?2, ?3, ?4 WHERE (SELECT count(*) FROM patterns WHERE id IN (?1, ?2)) = 2""",
        one,
        other,
        relation,
        weight,
    )
    return added.rowcount > 0


def contradicted_by(sql: Sql, lesson_id: str) -> list[str]:
    rows = sql(
        """SELECT iif(src_id = ?1, dst_id, src_id) FROM pattern_links
        WHERE (src_id = ?1 OR dst_id = ?1) AND +relation = 'contradicts'""",
        lesson_id,
    )
    return sorted({other for (other,) in rows})


def figures(sql: Sql) -> dict[str, Any]:
    total, average = sql(
        f"SELECT count(*), coalesce(avg(confidence), 0) FROM patterns p WHERE {IS_LESSON}"
    ).fetchone()
    return {
        "total_memories": total,
        "average_confidence": round(average, 4),
        "total_rules": sql.value(
            "SELECT count(*) FROM cf_lessons WHERE tier IN ('always', 'rule')"
        ),
        "awaiting_review": sql.value("SELECT count(review) FROM cf_lessons"),
        "total_embeddings": sql.value("SELECT count(*) FROM pattern_embeddings"),
        "last_consolidation": sql.value("SELECT max(created_at) FROM consolidation_runs"),
    }
