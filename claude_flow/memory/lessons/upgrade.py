"""Making use of what format 1 stored: a person's notes, and the checks' feedback.

Format 1 did not say who gave a verdict. But a check left a note for each rejection, and gave a
failed run an `error_kind`. Where those do not settle it, a correction counts as a check's.
"""

import re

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


def adopt_format_1(sql: Sql) -> None:
    for lesson_id in [id for (id,) in sql("SELECT id FROM cf_lessons ORDER BY doc")]:
        if lesson := lesson_store.get(sql, lesson_id):
            _mend(sql, lesson)
    checked_runs, said_by_checks = _left_by_checks(sql)
    judged = (
        "SELECT task_id FROM task_trajectories WHERE instr(trajectory_json, '\"verified\":true')"
    )
    for task_id in [id for (id,) in sql(f"{judged} ORDER BY rowid")]:
        if run := trajectory_store.get(sql, task_id):
            only_a_person_failed_it = not (run.success or run.error_kind)
            unexplained = [
                each
                for each in run.corrections
                if each[:_COMPARED_CHARACTERS] not in said_by_checks
            ]
            notes = unexplained if only_a_person_failed_it or task_id in checked_runs else []
            _adopt(sql, run, [each for each in notes if not is_program_output(each)])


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
        lesson_store.save(sql, lesson)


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
        lesson_store.save(sql, lesson)


def _left_by_checks(sql: Sql) -> tuple[set[str], set[str]]:
    """The runs that a check left a note on, and the start of each piece of feedback in those."""
    runs, feedback = set[str](), set[str]()
    if sql.value("SELECT 1 FROM cf_meta WHERE key = 'notes_format'"):
        rows = sql(
            """SELECT json_extract(metadata, '$.task_id'), json_extract(metadata, '$.feedback')
            FROM memory WHERE key GLOB 'claude-flow:*' AND json_valid(metadata)"""
        )
        for task_id, said in rows:
            runs.add(task_id)
            feedback.add(str(said)[:_COMPARED_CHARACTERS])
    return runs, feedback
