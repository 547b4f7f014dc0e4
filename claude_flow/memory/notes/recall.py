"""The notes that go into a run's prompt.

A run's own notes stand and fall with its lesson, which holds its result already. So of those only
the errors come, and only along with that lesson.
"""

from collections.abc import Sequence
from dataclasses import replace

from claude_flow.memory.notes import note_store
from claude_flow.memory.notes.note import MemoryEntry
from claude_flow.memory.notes.note_store import Filter
from claude_flow.memory.search import text
from claude_flow.memory.search.index import SearchIndex
from claude_flow.memory.sqlite.connection import Sql

_CANDIDATES = 10
_EXCERPT, _EXCERPT_TERMS = 1200, 32


def relevant(sql: Sql, index: SearchIndex, task: str, scope: Filter) -> list[MemoryEntry]:
    """Notes that bear on a task, best first, each cut to its relevant part."""
    query = index.query(sql, task)
    if not query.rare:
        return []
    only, scored = replace(scope, skip_run_notes=True), []
    for note in note_store.matching(sql, query.any_of(query.rare), only, _CANDIDATES):
        note.content = _excerpt(note.content, query.weights)
        keywords = " ".join(text.keywords(f"{note.key or ''} {note.content}"))
        overlap = index.overlap(sql, query, keywords)
        if overlap.relevant:
            scored.append((overlap.score, note))
    return [note for _, note in sorted(scored, key=lambda pair: -pair[0])]


def rejected(sql: Sql, lesson_ids: Sequence[str], scope: Filter, limit: int) -> list[MemoryEntry]:
    """What the runs behind these lessons tried in vain."""
    keys = [note_store.RUN_KEY_PREFIX + lesson_id for lesson_id in lesson_ids]
    return note_store.newest(sql, Filter(scope.columns | {"key": keys, "type": ["error"]}), limit)


def _excerpt(content: str, weights: dict[str, float]) -> str:
    """The part of a long note that holds the most of a query, given as weights by stem."""
    if len(content) <= _EXCERPT:
        return content
    rarest = [(stem.rstrip("i") or stem, weight) for stem, weight in weights.items()][
        :_EXCERPT_TERMS
    ]

    def worth(start: int) -> float:
        window = text.fold(content[start : start + _EXCERPT])
        return sum(weight for beginning, weight in rarest if beginning in window)

    start = max(range(0, len(content), _EXCERPT // 2), key=worth)
    return f"{'…' if start else ''}{content[start : start + _EXCERPT]}…"
