"""Reading and deleting the record behind a ledger entry, whatever its kind."""

import json
from collections.abc import Iterator
from typing import Any

from claude_flow.memory.changes.ledger import Entry
from claude_flow.memory.lessons import lesson_store, trajectory_store
from claude_flow.memory.notes import note_store
from claude_flow.memory.sqlite.connection import Sql

_OUR_OWN_KEYS = ("data", "trajectory", "source")


def read(sql: Sql, entry: Entry) -> dict[str, Any] | None:
    """None if the entry is not that of a record which exists."""
    if entry.id is None:
        return None
    if entry.kind == "lesson" and (lesson := lesson_store.get(sql, entry.id)):
        return {"id": lesson.id} | vars(lesson)
    if entry.kind == "note":
        return note_store.portable(sql, entry.id)
    if entry.kind == "run" and (row := trajectory_store.get_row(sql, entry.id)):
        trajectory = _object_or_text(row.pop("trajectory_json"))
        return row | {"trajectory": trajectory}
    return None


def delete(sql: Sql, entry: Entry) -> None:
    if entry.id is None:
        return
    if entry.kind == "lesson":
        lesson_store.delete(sql, entry.id)
    elif entry.kind == "run":
        trajectory_store.delete(sql, entry.id)
    elif memory_id := note_store.id_of(sql, entry.id):
        note_store.delete(sql, memory_id)


def is_verbatim(record: dict[str, Any]) -> bool:
    """Whether its writer turned scrubbing off."""
    holder = record.get("data", record.get("trajectory", record))
    return isinstance(holder, dict) and holder.get("verbatim") is True


def texts(record: dict[str, Any]) -> Iterator[str]:
    """Every text and number in a record, but not the names of our own fields."""
    waiting: list[tuple[Any, bool]] = [(record, False)]
    while waiting:
        value, keys_are_text = waiting.pop()
        if isinstance(value, dict):
            yield from value if keys_are_text else ()
            waiting += [(v, keys_are_text or k not in _OUR_OWN_KEYS) for k, v in value.items()]
        elif isinstance(value, list):
            waiting += [(each, True) for each in value]
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def _object_or_text(stored: object) -> dict[str, Any] | str:
    try:
        value = json.loads(str(stored))
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else str(stored)
