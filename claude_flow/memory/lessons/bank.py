"""The embedded ReasoningBank: lessons, in process."""

import builtins
import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, get_args

from claude_flow._files import StrPath
from claude_flow._fork import Mutex, no_fork
from claude_flow.errors import InvalidInputError
from claude_flow.memory import checks
from claude_flow.memory.lessons import consolidation, learning, lesson_store, trajectory_store
from claude_flow.memory.lessons.lesson import EMBEDDED_CHARACTERS, Lesson
from claude_flow.memory.lessons.models import (
    BankStats,
    Consolidation,
    Memory,
    Sort,
)
from claude_flow.memory.lessons.ranking import Search
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.location import locate
from claude_flow.memory.notes import note_store
from claude_flow.memory.notes.note_store import NOTES
from claude_flow.memory.scrub import scrub
from claude_flow.memory.search import text
from claude_flow.memory.search.index import SearchIndex
from claude_flow.memory.sqlite.database import Database, InDatabase

if TYPE_CHECKING:
    from claude_flow.memory.lessons.vectors import VectorIndex

_ADVISED_SIZE = 5000
_SEMANTIC_MODULES = ("onnxruntime", "tokenizers", "huggingface_hub")


class ReasoningBank(InDatabase):
    """Lessons from earlier tasks. Safe to share between threads, and its file between processes.

    Args:
        path: The database. By default `.swarm/memory.db`.
        scrub: Whether to replace secrets and personal data before storing.
        semantic: Whether to search by meaning too. By default, if that extra is installed.
    """

    def __init__(
        self, path: StrPath | None = None, *, scrub: bool = True, semantic: bool | None = None
    ) -> None:
        self._database = Database(locate(path))
        self._index = SearchIndex(self._database, "cf_lessons_fts")
        self._scrubbing = scrub
        self._semantic = semantic
        self._method = "keyword (FTS5)"
        self._loading = Mutex()
        self._loaded: builtins.list[VectorIndex | None] = []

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
        """Store a lesson of your own, and return its id.

        Args:
            task: The kind of task that it is for. Recall matches against this.
            content: The advice.
            title: A short name. By default the start of the task.
            domain: The area that it belongs to.
            confidence: From 0 to 1.
        """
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
        """The lessons that bear on a task, best first.

        Args:
            query: The task.
            k: The most to return.
            domain: Keeps to one domain.
            min_confidence: Leaves out lessons below this.
        """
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
        """Up to `limit` lessons, highest first by `sort`, from one `domain` or from all."""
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
        """Correct a run's verdict, and return its lessons as they now read.

        Args:
            task_id: The `task_id` of the run's result.
            success: Whether its answer was really right.
            note: What was right or wrong, for later tasks.
        """
        checks.flag("success", success)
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
        """Merge duplicates, flag contradictions, and prune what is both stale and distrusted.

        With `dry_run`, only report what would change.
        """
        if not self._database.exists():
            return Consolidation(dry_run=dry_run)
        self.initialize()  # So that a dry run rolls back the consolidation alone.
        with self._database.write(LESSONS, commit=not dry_run) as sql:
            return consolidation.consolidate(sql).model_copy(update={"dry_run": dry_run})

    def stats(self) -> BankStats:
        """The bank's size and health."""
        self._embed_new()
        with self._database.read(LESSONS) as sql:
            figures = lesson_store.figures(sql)
        stats = BankStats(**figures, database=str(self.path), search_method=self._method)
        return advised(stats)

    def _name(self, what: str, name: str | None) -> str | None:
        return checks.label(what, name, scrubbing=self._scrubbing)

    def _embed_new(self) -> None:
        if self._vectors:
            self._vectors.fill()

    @property
    def _vectors(self) -> "VectorIndex | None":
        with self._loading:
            if not self._loaded:
                self._loaded.append(self._load_vectors())
        return self._loaded[0]

    def _load_vectors(self) -> "VectorIndex | None":
        if self._semantic is False or (self._semantic is None and semantic_is_turned_off()):
            return None
        if not all(map(find_spec, _SEMANTIC_MODULES)):
            if self._semantic:
                raise InvalidInputError("semantic=True needs the `semantic` extra installed.")
            return None
        with no_fork():
            from claude_flow.memory.lessons.vectors import VectorIndex
            from claude_flow.memory.search.embedding import load_encoder

        encoder = load_encoder()
        if isinstance(encoder, str):
            self._method += f", because {encoder}"
            return None
        self._method = "semantic (all-MiniLM-L6-v2) and keyword (FTS5)"
        return VectorIndex(self._database, encoder)


def semantic_is_turned_off() -> bool:
    return os.environ.get("CLAUDE_FLOW_SEMANTIC", "").lower() in ("0", "false", "off")


def advised(stats: BankStats) -> BankStats:
    if stats.total_memories > _ADVISED_SIZE:
        stats.advice = (
            f"The bank holds more than {_ADVISED_SIZE:,} lessons. "
            "Run `claude-flow agent memory consolidate`; size alone deletes nothing."
        )
    return stats
