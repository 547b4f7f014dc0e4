"""What the commands on lessons share."""

from typing import TYPE_CHECKING, Any

from claude_flow.cli import terminal
from claude_flow.cli.commands import store_options

if TYPE_CHECKING:
    from claude_flow.memory.lessons.backend import EmbeddedBackend
    from claude_flow.memory.lessons.models import Memory


def open_bank(db: str | None) -> "EmbeddedBackend":
    from claude_flow.memory.lessons.backend import EmbeddedBackend

    path, scrub = store_options(db)
    return EmbeddedBackend(path, scrub=scrub)


def bullets(figures: dict[str, Any]) -> list[str]:
    return [f"   • {name}: {value}" for name, value in figures.items()]


def summary(lesson: "Memory") -> str:
    record = f"confidence: {lesson.confidence:.2f}, used: {lesson.usage_count} times"
    standing = ", ".join(filter(None, [lesson.kind, lesson.evidence, lesson.review]))
    return f"{terminal.one_line(lesson.title)} ({record}) [{standing}]  {lesson.id}"
