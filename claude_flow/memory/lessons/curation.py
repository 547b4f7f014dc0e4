"""What a person can do to a lesson or a rule."""

from typing import Any

from claude_flow.errors import InvalidInputError
from claude_flow.memory.changes import fields, ledger
from claude_flow.memory.changes.version import Version
from claude_flow.memory.lessons import lesson_store, rules
from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.likeness import wording
from claude_flow.memory.search import text
from claude_flow.memory.sqlite.connection import Sql


def edit(sql: Sql, record_id: str, changes: dict[str, Any]) -> Lesson:
    """Apply the changes, if any, and make the record a person's own."""
    record = lesson_store.get_or_heir(sql, record_id)
    if record is None:
        raise InvalidInputError(f"There is no lesson or rule {record_id!r}.")
    if "always" in changes and record.kind != "rule":
        raise InvalidInputError("always applies to rules only.")
    derived = {"title"} - changes.keys()
    if changes.get("content", record.text("content")) != record.text("content"):
        changes = _for_new_content(sql, record, changes["content"]) | changes
    if "task" in changes and record.text("title") == text.headline(record.text("task")):
        changes = {"title": text.headline(changes["task"])} | changes
    if changes.keys() & {"task", "domain"}:
        changes["key"] = None  # It no longer speaks for the task that it came from.
    before, entry = dict(record.data), ledger.get(sql, ledger.key_of("lesson", record.id))
    rules.vouch(record)
    if "confidence" in changes:
        record.confidence = changes[fields.CONFIDENCE] = changes.pop("confidence")
    record.data |= changes
    fields.stamp(before, record.data, entry.version if entry else Version(), derived=derived)
    if record.text("origin") == "proposal" and record.kind == "lesson":
        record.data["origin"] = "manual"
    lesson_store.save(sql, record)
    return record


def forget(sql: Sql, record_id: str, *, by_person: bool) -> bool:
    if not (record := lesson_store.get(sql, record_id)):
        return False
    if record.kind == "rule":
        rules.strike_from_lessons(sql, record)
    for note, task_id in record.corrections.items():
        rules.withdraw(sql, [note], task_id, always_too=False)
    # Two teammates may each have taught the rule.
    twins = lesson_store.twins_of(sql, record.id) if by_person else []
    for each in (record.id, *twins):
        if by_person:
            ledger.forget(sql, "lesson", each)
        lesson_store.delete(sql, each)
    return True


def _for_new_content(sql: Sql, record: Lesson, content: str) -> dict[str, Any]:
    if record.kind == "lesson":
        changes: dict[str, Any] = {"corrections": {}, "answer": wording(content)}
        if (
            record.outcome == "failure"
        ):  # In a person's words it is advice, and no longer a failure.
            changes |= {"origin": "manual", "source": {"task_id": record.source("task_id")}}
        return changes
    rules.strike_from_lessons(sql, record)
    is_untitled = record.text("title") == text.headline(record.text("content"))
    return {"title": text.headline(content)} if is_untitled else {}
