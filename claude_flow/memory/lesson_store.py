"""Statements on lessons, trajectories and vectors."""

import json
import uuid
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from pydantic import ValidationError

from claude_flow.memory.connection import Sql
from claude_flow.memory.lesson import Lesson, timestamp
from claude_flow.memory.lesson_schema import COLUMNS, IS_LESSON, VECTOR_LABEL
from claude_flow.memory.models import Consolidation, Sort, Trajectory

_ORDER = {"created_at": "p.created_at", "confidence": "p.confidence", "usage": "p.usage_count"}
_INDEXED = "cf_lessons l CROSS JOIN patterns p ON p.id = l.id"
_ELIGIBLE = "(?2 IS NULL OR l.domain = ?2) AND p.confidence >= ?3"


class Candidate(NamedTuple):
    """A lesson as the index holds it: its keywords, joined by spaces."""

    id: str
    subject: str
    content: str


def get(sql: Sql, lesson_id: str) -> Lesson | None:
    return next(_select(sql, "patterns p", "p.id = ?", lesson_id), None)


def get_or_heir(sql: Sql, lesson_id: str) -> Lesson | None:
    """The lesson, or the one that it was merged into."""
    if lesson := get(sql, lesson_id):
        return lesson
    mentions = list(_select(sql, "patterns p", "instr(p.pattern_data, ?)", json.dumps(lesson_id)))
    return next((m for m in mentions if any(e.get("id") == lesson_id for e in m.history)), None)


def with_key(sql: Sql, key: str) -> list[Lesson]:
    return list(_select(sql, _INDEXED, "l.key = ?", key, tail="ORDER BY l.doc DESC"))


def listing(sql: Sql, sort: Sort, limit: int, domain: str | None) -> list[Lesson]:
    tail = f"ORDER BY {_ORDER[sort]} DESC, p.rowid DESC LIMIT ?2"
    return list(_select(sql, _INDEXED, "(?1 IS NULL OR l.domain = ?1)", domain, limit, tail=tail))


def everything(sql: Sql) -> Iterator[Lesson]:
    return _select(sql, "patterns p", "1", tail="ORDER BY p.created_at, p.id")


def _select(sql: Sql, tables: str, where: str, *values: object, tail: str = "") -> Iterator[Lesson]:
    statement = f"SELECT {COLUMNS} FROM {tables} WHERE {IS_LESSON} AND {where} {tail}"
    return map(Lesson.from_row, sql(statement, *values))


def id_is_taken(sql: Sql, lesson_id: str) -> bool:
    return bool(sql.value("SELECT 1 FROM patterns WHERE id = ?", lesson_id))


def save(sql: Sql, lesson: Lesson) -> None:
    # Not REPLACE, which would take the lesson's vector and links with it.
    sql(
        """INSERT INTO patterns
            (id, type, pattern_data, confidence, usage_count, created_at, last_used)
        VALUES (?1, 'reasoning_memory', ?2, ?3, ?4, ?5, ?6) ON CONFLICT (id) DO UPDATE SET
            pattern_data = ?2, confidence = ?3, usage_count = ?4, created_at = ?5,
            last_used = ?6""",
        lesson.id,
        json.dumps(lesson.data, ensure_ascii=False).encode(errors="backslashreplace").decode(),
        lesson.confidence,
        lesson.usage_count,
        lesson.created_at,
        lesson.last_used,
    )


def delete(sql: Sql, lesson_id: str) -> bool:
    return sql(f"DELETE FROM patterns AS p WHERE id = ? AND {IS_LESSON}", lesson_id).rowcount > 0


def mark_used(sql: Sql, lesson_id: str) -> None:
    statement = "UPDATE patterns SET usage_count = usage_count + 1, last_used = ? WHERE id = ?"
    sql(statement, timestamp(), lesson_id)


def matching(
    sql: Sql, expression: str, domain: str | None, min_confidence: float, limit: int
) -> list[Candidate]:
    """The eligible lessons that BM25 ranks highest, the newest first among equals."""
    rows = sql(
        f"""WITH ranked AS (
            SELECT rowid AS doc FROM cf_lessons_fts WHERE cf_lessons_fts MATCH ?1
            ORDER BY bm25(cf_lessons_fts, 3, 1), rowid DESC LIMIT -1)
        SELECT l.id, f.c0, f.c1 FROM ranked CROSS JOIN {_INDEXED}
        CROSS JOIN cf_lessons_fts_content f ON f.id = l.doc
        WHERE l.doc = ranked.doc AND {_ELIGIBLE} LIMIT ?4""",
        expression,
        domain,
        min_confidence,
        limit,
    )
    return list(map(Candidate._make, rows))


def eligible(
    sql: Sql, ids: Sequence[str], domain: str | None, min_confidence: float
) -> list[Candidate]:
    rows = sql(
        f"""SELECT l.id, f.c0, f.c1 FROM json_each(?1) wanted CROSS JOIN {_INDEXED}
        CROSS JOIN cf_lessons_fts_content f ON f.id = l.doc
        WHERE l.id = wanted.value AND {_ELIGIBLE}""",
        json.dumps(ids),
        domain,
        min_confidence,
    )
    return list(map(Candidate._make, rows))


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


def trajectory_row(run: Trajectory) -> dict[str, Any]:
    now = datetime.now(UTC)
    return {
        "task_id": run.task_id,
        "agent_id": run.agent,
        "query": run.task,
        "trajectory_json": run.model_dump_json(by_alias=True, exclude_defaults=True),
        "judge_label": "Success" if run.success else "Failure",
        "judge_conf": run.confidence,
        "started_at": timestamp(now - timedelta(milliseconds=run.duration)),
        "ended_at": timestamp(now),
    }


def save_trajectory(sql: Sql, run: Trajectory) -> None:
    row = trajectory_row(run)
    sql(
        f"""INSERT INTO task_trajectories ({", ".join(row)}) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
        ON CONFLICT (task_id) DO UPDATE SET
            agent_id = ?2, query = ?3, trajectory_json = ?4, judge_label = ?5, judge_conf = ?6""",
        *row.values(),
    )


def get_trajectory(sql: Sql, task_id: str) -> Trajectory | None:
    row = sql(
        "SELECT trajectory_json, agent_id, query FROM task_trajectories WHERE task_id = ?", task_id
    ).fetchone()
    try:
        return Trajectory.model_validate_json(row[0]) if row else None
    except ValidationError:  # Another program's record: its task is all that we can read.
        return Trajectory(task_id=task_id, agent=row[1], task=row[2], success=False)


def get_counter(sql: Sql, name: str) -> int:
    return int(sql.value("SELECT value FROM cf_meta WHERE key = ?", name) or 0)


def set_counter(sql: Sql, name: str, value: int) -> None:
    sql("REPLACE INTO cf_meta VALUES (?, ?)", name, value)


def save_consolidation(sql: Sql, report: Consolidation) -> None:
    sql(
        """INSERT INTO consolidation_runs (run_id, items_processed, duplicates_found,
            contradictions_found, items_pruned, duration_ms) VALUES (?, ?, ?, ?, ?, ?)""",
        uuid.uuid4().hex,
        report.items_processed,
        report.duplicates_removed,
        report.contradictions_detected,
        report.pruned_memories,
        report.duration,
    )


def figures(sql: Sql) -> dict[str, Any]:
    total, average = sql(
        f"SELECT count(*), coalesce(avg(confidence), 0) FROM patterns p WHERE {IS_LESSON}"
    ).fetchone()
    return {
        "total_memories": total,
        "average_confidence": round(average, 4),
        "total_embeddings": sql.value("SELECT count(*) FROM pattern_embeddings"),
        "total_trajectories": sql.value("SELECT count(*) FROM task_trajectories"),
        "last_consolidation": sql.value("SELECT max(created_at) FROM consolidation_runs"),
        "recent_success_rate": sql.value(
            """SELECT avg(judge_label = 'Success')
            FROM (SELECT judge_label FROM task_trajectories ORDER BY rowid DESC LIMIT 20)"""
        ),
    }


def indexed_after(sql: Sql, doc: int) -> tuple[int, int]:
    """How many lessons were indexed since `doc`, and the newest one's number."""
    statement = "SELECT count(*), coalesce(max(doc), ?1) FROM cf_lessons WHERE doc > ?1"
    count, newest = sql(statement, doc).fetchone()
    return count, newest


def duplicate_groups(sql: Sql, since: int) -> list[list[str]]:
    """Ids with the same wording and outcome, for each wording indexed since `since`."""
    rows = sql(
        """SELECT json_group_array(l.id)
        FROM (SELECT DISTINCT topic, wording FROM cf_lessons NOT INDEXED
            WHERE doc > ? AND has_peer) new
        CROSS JOIN cf_lessons l USING (topic, wording)
        GROUP BY l.wording, l.outcome IS 'failure' HAVING count(*) > 1""",
        since,
    )
    return [json.loads(ids) for (ids,) in rows]


def opposing_pairs(sql: Sql, since: int) -> list[tuple[str, str]]:
    """Each lesson indexed since `since`, with a few whose negation, numbers or outcome differ."""
    return sql(
        """SELECT DISTINCT min(new.id, l.id), max(new.id, l.id)
        FROM cf_lessons new CROSS JOIN cf_lessons l
        WHERE new.doc > ? AND new.has_peer AND l.doc IN (
            SELECT * FROM (SELECT doc FROM cf_lessons
                WHERE claim = new.claim AND negated = 1 - new.negated ORDER BY doc DESC LIMIT 3)
            UNION ALL
            SELECT * FROM (SELECT doc FROM cf_lessons
                WHERE topic = new.topic AND doc != new.doc LIMIT 3))""",
        since,
    ).fetchall()


def stale(sql: Sql, below_confidence: float, idle_days: int) -> list[str]:
    """Lessons of low confidence that were neither written nor used lately."""
    rows = sql(
        f"""SELECT {COLUMNS} FROM patterns p WHERE p.confidence < ? AND +{IS_LESSON}
        AND julianday('now') - julianday(coalesce(p.last_used, p.created_at)) > ?""",
        below_confidence,
        idle_days,
    )
    return [lesson.id for lesson in map(Lesson.from_row, rows) if lesson.age_in_days() > idle_days]
