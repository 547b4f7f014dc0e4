"""A note, as callers get it."""

from typing import Any, Literal

from pydantic import BaseModel

NoteType = Literal["observation", "result", "skill", "insight", "error"]


class MemoryEntry(BaseModel):
    """A note. `memory_id` belongs to one database; `uid` follows the note through exports."""

    memory_id: int
    agent_id: str
    type: str
    key: str | None
    content: str
    metadata: dict[str, Any]
    created_at: str
    domain: str | None
    uid: str

    def to_dict(self) -> dict[str, Any]:
        """The fields, as JSON."""
        return self.model_dump()
