"""The embedded ReasoningBank: lessons, in process."""

import builtins
import os
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, get_args

from claude_flow._files import StrPath
from claude_flow.errors import InvalidInputError
from claude_flow.memory import (
    checks,
    consolidation,
    learning,
    lesson_store,
    note_store,
    text,
    trajectory_store,
)
from claude_flow.memory.database import Database, Store
from claude_flow.memory.lesson import EMBEDDED_CHARACTERS, Lesson
from claude_flow.memory.lesson_schema import LESSONS
from claude_flow.memory.location import locate
from claude_flow.memory.models import BankStats, Consolidation, Learned, Memory, Sort, Trajectory
from claude_flow.memory.note_store import NOTES
from claude_flow.memory.ranking import Search
from claude_flow.memory.scrub import scrub
from claude_flow.memory.search_index import SearchIndex

if TYPE_CHECKING:
    from claude_flow.memory.embedding import VectorIndex

_ADVISED_SIZE = 5000
_SEMANTIC_MODULES = ("onnxruntime", "tokenizers", "huggingface_hub")


class ReasoningBank(Store):
    """Lessons from earlier tasks. Safe to share between threads, and its file between processes.

    `semantic=False` searches by keyword even when the `semantic` extra is installed.
    """

    def __init__(
        self, path: StrPath | None = None, *, scrub: bool = True, semantic: bool | None = None
    ) -> None:
        self._database = Database(locate(path))
        self._index = SearchIndex(self._database, "cf_lessons_fts")
        self._scrubbing = scrub
        self._semantic = semantic
        self._method = "keyword (FTS5)"

    def initialize(self) -> None:
        """Create the file now. Otherwise the first write does."""
        with self._database.write(LESSONS):
            pass

    def add(
        self,
        task: str,
        content: str,
        title: str | None = None,
        domain: str | None = None,
        confidence: float = 0.7,
    ) -> str:
        """Store a lesson of your own, and return its id."""
        clean = scrub if self._scrubbing else str
        task = clean(checks.text("task", task))
        data = {
            "title": clean(checks.text("title", title)) if title else text.headline(task),
            "description": f"Advice for: {text.headline(task, 200)}",
            "content": clean(checks.text("content", content)),
            "task": task,
            "domain": self._name("domain", domain),
            "origin": "manual",
            "verbatim": not self._scrubbing,
        }
        lesson = Lesson(data, checks.fraction("confidence", confidence))
        with self._database.write(LESSONS) as sql:
            lesson_store.save(sql, lesson)
        self._embed_new()
        return lesson.id

    def retrieve(
        self, query: str, k: int = 3, domain: str | None = None, min_confidence: float = 0.5
    ) -> builtins.list[Memory]:
        """Up to `k` relevant lessons, best first. Without a domain, from all domains."""
        k, floor = checks.count("k", k), checks.fraction("min_confidence", min_confidence)
        domain = self._name("domain", domain)
        if not (k and query.strip() and self._database.exists()):
            return []
        gist = text.clip(query, EMBEDDED_CHARACTERS)
        similarities = self._vectors.compare(gist) if self._vectors else None
        with self._database.read(LESSONS) as sql:
            terms = self._index.query(sql, query, rarest_only=similarities is not None)
            return Search(sql, self._index, terms, similarities, domain, floor).best(k)

    def get(self, memory_id: str) -> Memory | None:
        """The lesson with this id, or the one that it was merged into."""
        with self._database.read(LESSONS) as sql:
            if lesson := lesson_store.get_or_heir(sql, memory_id):
                return lesson.to_memory(contradicts=lesson_store.contradicted_by(sql, lesson.id))
        return None

    def list(
        self, sort: Sort = "created_at", limit: int = 10, domain: str | None = None
    ) -> builtins.list[Memory]:
        if sort not in get_args(Sort):
            raise InvalidInputError(f"sort must be one of {', '.join(get_args(Sort))}.")
        limit, domain = checks.count("limit", limit), self._name("domain", domain)
        with self._database.read(LESSONS) as sql:
            return [lesson.to_memory() for lesson in lesson_store.listing(sql, sort, limit, domain)]

    def forget(self, memory_id: str) -> bool:
        """Delete one lesson. False if there is none with this id."""
        checks.text("memory_id", memory_id)
        if not self._database.exists():
            return False
        with self._database.write(LESSONS) as sql:
            return lesson_store.delete(sql, memory_id)

    def feedback(
        self, task_id: str, success: bool, note: str | None = None
    ) -> builtins.list[Memory]:
        """Correct a run's verdict, and return its lessons as they now read."""
        if not isinstance(success, bool):
            raise InvalidInputError("success must be True or False.")
        name = self._name("task_id", task_id) or ""
        note = checks.text("note", note) if note else ""
        note = text.clip(scrub(note) if self._scrubbing else note, 1000)
        with self._database.read(LESSONS) as sql:
            before = trajectory_store.get(sql, name)
        if before is None:
            raise InvalidInputError(f"No run with the task id {name!r} is recorded in {self.path}.")
        # A run that passed its check left a `result` note, which must not outlive the verdict.
        retract = before.verified and before.success and not success
        schemas = [LESSONS, NOTES] if retract else [LESSONS]
        with self._database.write(*schemas) as sql:
            if retract:
                note_store.delete_result_of(sql, name)
            run = trajectory_store.get(sql, name) or before
            return learning.correct(sql, run, success, note).lessons

    def consolidate(self, *, dry_run: bool = False) -> Consolidation:
        """Merge duplicates, flag contradictions, and prune what is both stale and distrusted."""
        if not self._database.exists():
            return Consolidation(dry_run=dry_run)
        self.initialize()  # So that a dry run rolls back the consolidation alone.
        with self._database.write(LESSONS, commit=not dry_run) as sql:
            return consolidation.consolidate(sql).model_copy(update={"dry_run": dry_run})

    def stats(self) -> BankStats:
        self._embed_new()
        with self._database.read(LESSONS) as sql:
            figures = lesson_store.figures(sql)
        stats = BankStats(**figures, database=str(self.path), search_method=self._method)
        return advised(stats)

    def _learn(self, run: Trajectory) -> Learned:
        with self._database.write(LESSONS) as sql:
            learned = learning.learn(sql, run)
        self._embed_new()
        return learned

    def _count_task(self, every: int) -> bool:
        """Count one task. True for exactly one caller in each `every`, across processes."""
        with self._database.write(LESSONS) as sql:
            count = lesson_store.get_counter(sql, "tasks_since_consolidation") + 1
            due = count >= every
            lesson_store.set_counter(sql, "tasks_since_consolidation", 0 if due else count)
        return due

    def _name(self, what: str, name: str | None) -> str | None:
        return checks.label(what, name, scrubbing=self._scrubbing)

    def _embed_new(self) -> None:
        if self._vectors:
            self._vectors.fill()

    @cached_property
    def _vectors(self) -> "VectorIndex | None":
        turned_off = os.environ.get("CLAUDE_FLOW_SEMANTIC", "").lower() in ("0", "false", "off")
        if self._semantic is False or (self._semantic is None and turned_off):
            return None
        if not all(map(find_spec, _SEMANTIC_MODULES)):
            if self._semantic:
                raise InvalidInputError("semantic=True needs the `semantic` extra installed.")
            return None
        from claude_flow.memory.embedding import VectorIndex, load_encoder

        encoder = load_encoder()
        if isinstance(encoder, str):
            self._method += f", because {encoder}"
            return None
        self._method = "semantic (all-MiniLM-L6-v2) and keyword (FTS5)"
        return VectorIndex(self._database, encoder)


def advised(stats: BankStats) -> BankStats:
    if stats.total_memories > _ADVISED_SIZE:
        stats.advice = (
            f"The bank holds more than {_ADVISED_SIZE:,} lessons. "
            "Run `claude-flow agent memory consolidate`; size alone deletes nothing."
        )
    return stats
