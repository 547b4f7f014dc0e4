"""Crediting and blaming what a run was shown. A failure lowers only what it is evidence against."""

from collections.abc import Iterable

from claude_flow.memory.lessons import account, lesson_store
from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.likeness import is_negated, stems, wording
from claude_flow.memory.lessons.models import Trajectory
from claude_flow.memory.lessons.teaching import explains_nothing
from claude_flow.memory.sqlite.connection import Sql

RECALL_FLOOR = 0.5
_HELPED, _MISLED = 0.05, -0.1  # From 0.7, the third time that it misleads takes it below the floor.
_SHARE_OF_A_RULE = 0.5  # Feedback that has this much of a rule's words is about that rule.


def give(sql: Sql, run: Trajectory, record_ids: Iterable[str]) -> dict[str, float]:
    """Returns the change of confidence of each record that was counted."""
    if run.credit is None:
        return {}
    found = {each: lesson_store.get_or_heir(sql, each) for each in record_ids}
    shown = {id: record for id, record in found.items() if record}
    if run.credit:
        return {id: _adjust(sql, record, _HELPED, "helped", 1) for id, record in shown.items()}
    return {
        id: _adjust(sql, record, _MISLED, "misled", 1)
        for id, record in shown.items()
        if _is_to_blame(record, run, alone=len(shown) == 1)
    }


def undo(sql: Sql, run: Trajectory) -> None:
    for record_id, change in run.confidence_changes.items():
        if record := lesson_store.get_or_heir(sql, record_id):
            _adjust(sql, record, -change, "helped" if run.credit else "misled", -1)


def _is_to_blame(record: Lesson, run: Trajectory, *, alone: bool) -> bool:
    if record.outcome == "failure" and record.kind == "lesson":
        return False  # That a mistake was made again is no evidence against the warning.
    feedback = [each for each in run.corrections if not explains_nothing(each)]
    content = record.text("content")
    if record.kind == "rule":
        if not feedback:
            return alone and not run.right_answer
        return _is_contradicted(record, " ".join(feedback), "" if run.success else run.answer)

    advice = account.parse(content).accepted
    if not (feedback or run.right_answer):
        return True  # There is nothing else to go by.
    wrong_answer = "" if run.success else run.answer
    if wrong_answer and wording(advice) == wording(wrong_answer):
        return True
    # Something that the lesson brought in, that the answer took up and the feedback objects to.
    brought = stems(advice) - stems(run.task) - stems(run.answer if run.success else "")
    return bool(brought & stems(" ".join(feedback)) & (stems(wrong_answer) or brought))


def _is_contradicted(rule: Lesson, feedback: str, wrong_answer: str) -> bool:
    content, marks = rule.text("content"), {*rule.strings("marks")}
    if marks and not marks <= stems(wrong_answer):
        return False  # The answer ignored it.
    words, said = stems(content), stems(feedback)
    restates_it = words <= said and is_negated(content) == is_negated(feedback.partition(",")[0])
    return not restates_it and len(words & said) >= _SHARE_OF_A_RULE * len(words) > 0


def _adjust(sql: Sql, record: Lesson, change: float, counter: str, count: int) -> float:
    before = record.confidence
    # What a person vouches for stays in use, and is listed for review.
    least = min(before, RECALL_FLOOR) if record.evidence == "person" else 0
    record.confidence = round(min(max(before + change, least), 1), 4)
    record.data[counter] = max(0, record.number(counter) + count)
    if record.kind == "rule" and record.evidence == "check" and record.confidence < RECALL_FLOOR:
        record.data |= {"evidence": "unchecked", "verified": False, "fixed": []}
    lesson_store.save(sql, record)
    return round(record.confidence - before, 4)
