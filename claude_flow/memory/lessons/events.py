"""The log of edits, deletions and counts. Each has a unique id, for replicas to exchange."""

import json
import uuid
from typing import Any, Literal

from claude_flow.memory.sqlite.connection import Sql


def log(sql: Sql, action: Literal["count", "delete", "edit"], record: str, **data: Any) -> None:
    """`data` says what changed, and holds none of the record's text."""
    statement = "INSERT INTO cf_events (id, action, record, data) VALUES (?, ?, ?, ?)"
    sql(statement, uuid.uuid4().hex, action, record, json.dumps(data))


def was_forgotten(sql: Sql, key: str) -> bool:
    """Whether a person has deleted the lesson for this task."""
    statement = (
        "SELECT 1 FROM cf_events WHERE action = 'delete' AND json_extract(data, '$.key') = ?"
    )
    return bool(sql.value(statement, key))
