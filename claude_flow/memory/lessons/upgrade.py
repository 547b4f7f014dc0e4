"""Making use of what format 1 stored: a person's notes, and the checks' feedback.

Format 1 did not say who gave a verdict. But a check left a note for each rejection, and gave a
failed run an `error_kind`. Where those do not settle it, a correction counts as a check's.
"""

import json
import re
from collections import defaultdict

from claude_flow.memory.lessons import lesson_store, rules, trajectory_store
from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.likeness import wording
from claude_flow.memory.lessons.models import Trajectory
from claude_flow.memory.lessons.tables import VECTOR_LABEL
from claude_flow.memory.lessons.teaching import is_outage
from claude_flow.memory.sqlite.connection import Sql

_WORD_PIECE = re.compile(r"[A-Za-z]{1,4}|\S")
_TOKENS_EMBEDDED_BY_FORMAT_1 = 126
_COMPARED_CHARACTERS = 100  # A note holds a shorter excerpt of the feedback than a lesson does.


def adopt_format_1(sql: Sql) -> None:
    said_by_checks = _feedback_in_notes(sql)
    for lesson_id in [id for (id,) in sql("SELECT id FROM cf_lessons ORDER BY doc")]:
        if not (lesson := lesson_store.get(sql, lesson_id)):
            continue
        if len(_WORD_PIECE.findall(lesson.gist)) > _TOKENS_EMBEDDED_BY_FORMAT_1:
            statement = "DELETE FROM pattern_embeddings WHERE id = ? AND model = ?"
            sql(statement, lesson.id, VECTOR_LABEL)
        if lesson.evidence == "check":
            _adopt(sql, lesson, said_by_checks)


def _adopt(sql: Sql, lesson: Lesson, said_by_checks: dict[str, set[str]]) -> None:
    for task_id in dict.fromkeys([*lesson.corrections.values(), lesson.source("task_id")]):
        if (
            not (run := trajectory_store.get(sql, str(task_id)))
            or not run.verified
            or run.by_person
        ):
            continue
        notes = _persons_notes(run, said_by_checks.get(run.task_id))
        if not notes and (run.success or run.error_kind):
            rules.from_check(sql, run.model_copy(update={"used": [], "corrections": _sound(run)}))
            continue
        trajectory_store.save(sql, run.model_copy(update={"by_person": True, "notes": notes}))
        for note in notes:
            if note in lesson.corrections:
                rules.from_note(sql, run, note)
        if run.task_id == lesson.source("task_id"):
            lesson.data |= {
                "evidence": "person",
                "rejected": [] if run.success else [wording(run.answer)],
            }
            # Format 1 blamed every lesson in a failed run's prompt, often out of recall.
            lesson.confidence = max(lesson.confidence, run.confidence)
            lesson.data["misled_when_approved"] = lesson.number("misled")
            lesson_store.save(sql, lesson)


def _sound(run: Trajectory) -> list[str]:
    return [each for each in run.corrections if not is_outage(each)]


def _persons_notes(run: Trajectory, said_by_check: set[str] | None) -> list[str]:
    if said_by_check is None:  # No check left a note on this run.
        return run.corrections if not (run.success or run.error_kind) else []
    return [each for each in run.corrections if each[:_COMPARED_CHARACTERS] not in said_by_check]


def _feedback_in_notes(sql: Sql) -> dict[str, set[str]]:
    """By task id, the start of each piece of feedback that a check gave."""
    found = defaultdict[str, set[str]](set)
    if sql.value("SELECT 1 FROM cf_meta WHERE key = 'notes_format'"):
        rows = sql(
            "SELECT metadata FROM memory WHERE key GLOB 'claude-flow:*' AND json_valid(metadata)"
        )
        for metadata in (json.loads(text) for (text,) in rows):
            if isinstance(metadata, dict):
                feedback = str(metadata.get("feedback"))[:_COMPARED_CHARACTERS]
                found[str(metadata.get("task_id"))].add(feedback)
    return dict(found)
