"""The memory files that this process has open, which all its executors share.

So an executor made for one request finds the connection and the search caches ready.
"""

from pathlib import Path
from typing import NamedTuple

from claude_flow._fork import Mutex
from claude_flow.memory.lessons.backend import EmbeddedBackend
from claude_flow.memory.lessons.lesson_file import semantic_is_turned_off
from claude_flow.memory.notes.run_notes import RunNotes

_MOST_OPEN_FILES = 8


class MemoryFile(NamedTuple):
    lessons: EmbeddedBackend
    notes: RunNotes


_mutex = Mutex()
_open: dict[object, MemoryFile] = {}
"""The most recently used comes last."""


def open_memory(path: Path, *, scrub: bool, keywords_only: bool) -> MemoryFile:
    lessons = EmbeddedBackend(path, scrub=scrub, semantic=False if keywords_only else None)
    return MemoryFile(lessons, RunNotes(path, scrub=scrub))


def shared_memory(path: Path, *, scrub: bool, keywords_only: bool) -> MemoryFile:
    key = path, scrub, keywords_only or semantic_is_turned_off()
    with _mutex:
        found = _open.pop(key, None) or open_memory(path, scrub=scrub, keywords_only=keywords_only)
        _open[key] = found
        if len(_open) > _MOST_OPEN_FILES:
            del _open[next(iter(_open))]
    return found


def close_shared() -> None:
    """Each file closes as soon as no run is using it."""
    with _mutex:
        _open.clear()
