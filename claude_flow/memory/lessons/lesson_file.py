"""An open file of lessons: its search, and the checks on what goes into it."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from claude_flow._files import StrPath
from claude_flow._fork import Mutex, no_fork
from claude_flow.errors import InvalidInputError
from claude_flow.memory import checks
from claude_flow.memory.lessons import (
    candidates,
    compacting,
    curation,
    lesson_store,
    recall,
    rules,
    trajectory_store,
)
from claude_flow.memory.lessons.candidates import Reach
from claude_flow.memory.lessons.lesson import EMBEDDED_CHARACTERS, Lesson
from claude_flow.memory.lessons.models import Evidence, Memory, Trajectory
from claude_flow.memory.lessons.ranking import Search
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.masking import warn_if_scrubbed
from claude_flow.memory.notes import note_store
from claude_flow.memory.notes.tables import NOTES
from claude_flow.memory.scrub import scrub
from claude_flow.memory.search import text
from claude_flow.memory.search.index import SearchIndex
from claude_flow.memory.sqlite.database import Database, InDatabase
from claude_flow.settings.manager import database_at

if TYPE_CHECKING:
    from claude_flow.memory.lessons.vectors import VectorIndex

EMBEDDING_SECONDS = 0.3
"""How long a write or a run's recall spends on lessons that have no vector yet."""
LONGEST_RULE_BYTES = 4000

_SEMANTIC_MODULES = ("onnxruntime", "tokenizers", "huggingface_hub")


class LessonFile(InDatabase):
    """The base of `ReasoningBank`, which documents its arguments."""

    def __init__(
        self, path: StrPath | None = None, *, scrub: bool = True, semantic: bool | None = None
    ) -> None:
        self._database = Database(database_at(path))
        self._index = SearchIndex(self._database, "cf_lessons_fts")
        self._scrubbing = scrub
        self._semantic = semantic
        self._method = "keyword (FTS5)"
        self._loading, self._has_tried_loading = Mutex(), False
        self._vector_index: VectorIndex | None = None

    def _retrieve(
        self,
        query: str,
        k: int,
        domain: str | None,
        floor: float,
        reach: Reach,
        seconds: float = math.inf,
    ) -> list[Memory]:
        k, floor = checks.count("k", k), checks.fraction("min_confidence", floor)
        domain = self._name("domain", domain)
        if not (k and query.strip() and self._database.exists()):
            return []
        with self._search(query, seconds) as search:
            return recall.lessons(search, k, domain, floor, reach)

    def _rules(self, task: str, domain: str | None, agent: str | None) -> recall.Rules:
        scope = self._name("domain", domain), self._name("agent", agent)
        if not self._database.exists():
            return recall.Rules([])
        with self._database.read(LESSONS) as sql:
            if not candidates.tiers_in_use(sql) & {"always", "rule"}:
                return recall.Rules([])
        with self._search(task, EMBEDDING_SECONDS) as search:
            return recall.rules(search, *scope)

    @contextmanager
    def _search(self, task: str, seconds: float) -> Iterator[Search]:
        """`seconds` bounds the time spent on lessons that have no vector yet."""
        gist = text.clip(task, EMBEDDED_CHARACTERS)
        similarities = self._vectors.compare(gist, seconds) if self._vectors else None
        by_meaning = similarities is not None and similarities.is_complete
        with self._database.read(LESSONS) as sql:
            query = self._index.query(sql, task, rarest_only=by_meaning)
            yield Search(sql, self._index, query, similarities)

    def _advise(
        self,
        task: str,
        content: str,
        title: str | None,
        domain: str | None,
        origin: str,
        confidence: float,
        scrubbing: bool,
    ) -> str:
        task = self._clean("task", task, scrubbing)
        data = {
            "title": self._clean("title", title, scrubbing) if title else text.headline(task),
            "description": f"Advice for: {text.headline(task, 200)}",
            "content": self._clean("content", content, scrubbing),
            "task": task,
            "domain": self._name("domain", domain),
            "origin": origin,
            "verbatim": not scrubbing,
        }
        lesson = Lesson(data, checks.fraction("confidence", confidence))
        with self._database.write(LESSONS) as sql:
            lesson_store.save(sql, lesson)
        self._embed_new()
        return lesson.id

    def _teach(
        self,
        content: str,
        origin: str,
        evidence: Evidence,
        domain: str | None,
        agent: str | None,
        scrubbing: bool,
    ) -> str:
        content = self._clean("content", content, scrubbing, LONGEST_RULE_BYTES).strip()
        domain, agent = self._name("domain", domain), self._name("agent", agent)
        rule = rules.draft(content, origin, evidence, domain, agent=agent, always=True)
        rule.data["verbatim"] = not scrubbing
        with self._database.write(LESSONS) as sql:
            return rules.teach(sql, rule).id

    def _run(self, task_id: str) -> Trajectory:
        name = self._name("task_id", task_id) or ""
        with self._database.read(LESSONS) as sql:
            if run := trajectory_store.latest(sql, name):
                return run
        raise InvalidInputError(f"No run with the task id {name!r} is recorded in {self.path}.")

    def _scrubs(self, asked: bool | None) -> bool:
        """Whether to scrub in a call that may override the bank's own choice."""
        return self._scrubbing if asked is None else checks.flag("scrub", asked)

    def _clean(
        self, what: str, words: str, scrubbing: bool, limit: int = checks.MAX_TEXT_BYTES
    ) -> str:
        words = checks.text(what, words, limit)
        stored = scrub(words) if scrubbing else words
        warn_if_scrubbed(what, words, stored)
        return stored

    def _excerpt(self, what: str, words: str, scrubbing: bool, limit: int) -> str:
        stored = compacting.excerpt(checks.text(what, words), limit, scrubbing=scrubbing)
        warn_if_scrubbed(what, words, stored)
        return stored

    def _forget(self, memory_id: str, *, by_person: bool) -> bool:
        checks.text("memory_id", memory_id)
        if not self._database.exists():
            return False
        with self._database.write(LESSONS, NOTES) as sql:
            if record := lesson_store.get(sql, memory_id):
                merged = [str(each.get("id")) for each in record.history]
                note_store.forget_made_from(sql, [record.id, *merged])
            return curation.forget(sql, memory_id, by_person=by_person)

    def _name(self, what: str, name: str | None) -> str | None:
        return checks.label(what, name, scrubbing=self._scrubbing)

    def _embed_new(self) -> None:
        if self._vectors:
            self._vectors.fill(EMBEDDING_SECONDS)

    @property
    def _vectors(self) -> "VectorIndex | None":
        with self._loading:
            if not self._has_tried_loading:
                self._vector_index = self._load_vectors()
                self._has_tried_loading = True
        return self._vector_index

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
