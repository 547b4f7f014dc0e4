"""The notes that a run reads and leaves."""

from collections.abc import Sequence
from dataclasses import replace

from claude_flow.memory.lessons import compacting
from claude_flow.memory.lessons.models import Trajectory
from claude_flow.memory.notes import note_store, recall
from claude_flow.memory.notes.board import MemoryStore, note_filter
from claude_flow.memory.notes.note import MemoryEntry
from claude_flow.memory.notes.note_store import RUN_KEY_PREFIX
from claude_flow.memory.notes.tables import NOTES, index_name
from claude_flow.memory.search import text

_TASK_CHARACTERS, _EXCERPT_CHARACTERS = 300, 600
_COMPARED_NOTES = 50


class RunNotes(MemoryStore):
    """The notes, with the methods that runs use and callers do not."""

    def recall(
        self, task: str, domain: str | None, lesson_ids: Sequence[str], limit: int
    ) -> list[MemoryEntry]:
        scope = replace(note_filter(None, domain=domain), for_a_run=True)
        with self._database.read(NOTES) as sql:
            found = recall.relevant(sql, self._indexes[index_name(sql)], task, scope)[:limit]
            return found + recall.rejected(sql, lesson_ids, scope, limit)

    def record(self, run: Trajectory, lesson_id: str, rejected: Sequence[tuple[str, str]]) -> None:
        """Leave what was verified, and each rejected answer with why, for other agents to find."""

        def short(words: str) -> str:
            return compacting.excerpt(words, _EXCERPT_CHARACTERS, scrubbing=self._scrubbing)

        run = compacting.compact(run, scrubbing=self._scrubbing)
        key, task = RUN_KEY_PREFIX + lesson_id, text.clip(run.task, _TASK_CHARACTERS)
        notes = [
            (
                "error",
                f"Rejected for: {task}\nAnswer: {short(answer)}\nWhy: {short(why)}",
                short(why),
            )
            for answer, why in rejected
        ]
        if run.success:
            notes.append(("result", f"Verified for: {task}\nAnswer: {run.answer}", ""))
        with self._database.read(NOTES) as sql:
            earlier = note_store.newest(sql, note_filter(None, key=key), _COMPARED_NOTES)
        written = {note.content for note in earlier}
        for type, content, feedback in dict.fromkeys(notes):
            if content not in written:
                metadata = {"task_id": run.task_id} | ({"feedback": feedback} if feedback else {})
                self.write(run.agent, content, type, key, metadata, domain=run.domain)
