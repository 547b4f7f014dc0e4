"""Making use of what format 1 stored: a person's notes, and the checks' feedback.

Format 1 did not say who gave a verdict. But a check left a note for each rejection, and gave a
failed run an `error_kind`. Where those do not settle it, a correction counts as a check's.
"""

import re

from claude_flow.memory.changes import ledger
from claude_flow.memory.checks import MAX_NAME_BYTES
from claude_flow.memory.lessons import lesson_store, rules, trajectory_store
from claude_flow.memory.lessons.compacting import task_key
from claude_flow.memory.lessons.credit import RECALL_FLOOR
from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.likeness import wording
from claude_flow.memory.lessons.models import Trajectory
from claude_flow.memory.lessons.tables import VECTOR_LABEL
from claude_flow.memory.lessons.teaching import is_outage, is_program_output
from claude_flow.memory.sqlite.connection import Sql

_WORD_PIECE = re.compile(r"[A-Za-z]{1,4}|\S")
_NOT_RECALLED = 0.4
_TOKENS_EMBEDDED_BY_FORMAT_1 = 126
_COMPARED_CHARACTERS = 100  # A note holds a shorter excerpt of the feedback than a lesson does.


def plan(sql: Sql) -> None:
    """Queue a step for each lesson and each judged run, and a last one to clear up."""
    # The runs that a check left a note on, and the start of each piece of feedback in those.
    sql("CREATE TABLE cf_left_by_checks (said TEXT PRIMARY KEY) WITHOUT ROWID")
    if sql.value("SELECT 1 FROM cf_meta WHERE key = 'notes_format'"):
        for field, length in (("task_id", MAX_NAME_BYTES), ("feedback", _COMPARED_CHARACTERS)):
            sql(
                """INSERT OR IGNORE INTO cf_left_by_checks
                SELECT substr(json_extract(metadata, ?), 1, ?) FROM memory
                WHERE key GLOB 'claude-flow:*' AND json_valid(metadata)""",
                f"$.{field}",
                length,
            )
    sql("INSERT INTO cf_changes SELECT 'format_1', 'lesson ' || id FROM cf_lessons ORDER BY doc")
    sql(
        """INSERT INTO cf_changes SELECT 'format_1', 'run ' || task_id FROM task_trajectories
        WHERE task_id IS NOT NULL AND instr(trajectory_json, '"verified":true') ORDER BY rowid"""
    )
    sql("INSERT INTO cf_changes VALUES ('format_1', 'last')")


def take(sql: Sql, step: str) -> None:
    kind, _, record_id = step.partition(" ")
    if kind == "last":
        sql("DROP TABLE cf_left_by_checks")
    elif kind == "lesson" and (lesson := lesson_store.get(sql, record_id)):
        _mend(sql, lesson)
    elif kind == "run" and (run := trajectory_store.get(sql, record_id)):
        _adopt(sql, run, _notes_by_a_person(sql, run))


def _notes_by_a_person(sql: Sql, run: Trajectory) -> list[str]:
    def left_by_a_check(said: str) -> bool:
        return bool(sql.value("SELECT 1 FROM cf_left_by_checks WHERE said = ?", said))

    only_a_person_failed_it = not (run.success or run.error_kind)
    if not (only_a_person_failed_it or left_by_a_check(run.task_id)):
        return []
    return [
        each
        for each in run.corrections
        if not (left_by_a_check(each[:_COMPARED_CHARACTERS]) or is_program_output(each))
    ]


def _mend(sql: Sql, lesson: Lesson) -> None:
    if len(_WORD_PIECE.findall(lesson.gist)) > _TOKENS_EMBEDDED_BY_FORMAT_1:
        sql("DELETE FROM pattern_embeddings WHERE id = ? AND model = ?", lesson.id, VECTOR_LABEL)
    before = lesson.confidence
    if lesson.evidence == "person" and lesson.number("misled"):
        lesson.confidence = max(before, RECALL_FLOOR)
    elif (
        lesson.outcome == "failure"
        and lesson.corrections
        and all(map(is_outage, lesson.corrections))
    ):
        lesson.confidence = min(before, _NOT_RECALLED)
    if lesson.confidence != before:
        _rewrite(sql, lesson)


def _adopt(sql: Sql, run: Trajectory, notes: list[str]) -> None:
    if not (lessons := lesson_store.with_key(sql, task_key(run))):
        return  # It was forgotten.
    if not notes and (run.success or run.error_kind):
        rules.from_check(sql, run.model_copy(update={"used": []}))
        return
    trajectory_store.save(sql, run.model_copy(update={"by_person": True, "notes": notes}))
    for note in notes:
        rules.from_note(sql, run, note)
    for lesson in lessons:
        if not run.success:
            lesson.data["rejected"] = [*lesson.strings("rejected"), wording(run.answer)]
        if run.task_id == lesson.source("task_id"):
            lesson.data |= {"evidence": "person", "misled_when_approved": lesson.number("misled")}
            # Format 1 blamed every lesson in a failed run's prompt, often out of recall.
            lesson.confidence = max(lesson.confidence, run.confidence)
        _rewrite(sql, lesson)


def _rewrite(sql: Sql, lesson: Lesson) -> None:
    """As no new version, or upgrading an old copy would undo edits made on other copies since."""
    ledger.drop(sql, "lesson", lesson.id)
    lesson_store.save(sql, lesson)
