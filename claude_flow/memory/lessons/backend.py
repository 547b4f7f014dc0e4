"""What a run needs of a lesson backend, and the one that works in process."""

import builtins
from contextlib import AbstractContextManager
from typing import Protocol

from claude_flow.memory import checks
from claude_flow.memory.lessons import compacting, copies, learning, lesson_store, trajectory_store
from claude_flow.memory.lessons.bank import ReasoningBank
from claude_flow.memory.lessons.credit import RECALL_FLOOR
from claude_flow.memory.lessons.lesson_file import EMBEDDING_SECONDS
from claude_flow.memory.lessons.models import (
    BankStats,
    Consolidation,
    Learned,
    Memory,
    Sort,
    Trajectory,
)
from claude_flow.memory.lessons.ranking import Search
from claude_flow.memory.lessons.recall import Rules
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.sqlite.schema import get_meta, set_meta
from claude_flow.memory.sync import background


class LessonBackend(Protocol):
    """The methods mean what those of `ReasoningBank` do."""

    def initialize(self) -> None: ...

    def retrieve(
        self, query: str, k: int = 3, domain: str | None = None, min_confidence: float = 0.5
    ) -> builtins.list[Memory]: ...

    def recall(
        self, task: str, k: int, domain: str | None, min_confidence: float
    ) -> builtins.list[Memory]:
        """For a run: from its own domain and what has none, with no long wait for embedding."""

    def list(
        self, sort: Sort = "created_at", limit: int = 10, domain: str | None = None
    ) -> builtins.list[Memory]: ...

    def consolidate(self, *, dry_run: bool = False) -> Consolidation: ...

    def stats(self) -> BankStats: ...

    def learn(self, run: Trajectory) -> Learned:
        """Record a run, and whatever it teaches."""


class EmbeddedBackend(ReasoningBank):
    """The bank, with the methods that runs and agents use and callers do not."""

    def learn(self, run: Trajectory) -> Learned:
        run = compacting.compact(run, scrubbing=self._scrubbing)
        with self._database.write(LESSONS) as sql:
            learned = learning.learn(sql, trajectory_store.as_new(sql, run))
            for lesson in filter(None, (lesson_store.get(sql, each) for each in learned.new)):
                query = self._index.query(sql, run.task)
                copies.make_room(Search(sql, self._index, query, None), lesson)
        self._embed_new()
        return learned

    def recall(
        self, task: str, k: int, domain: str | None, min_confidence: float
    ) -> builtins.list[Memory]:
        return self._retrieve(task, k, domain, min_confidence, "own and shared", EMBEDDING_SECONDS)

    def rules(self, task: str, domain: str | None, agent: str) -> Rules:
        return self._rules(task, domain, agent)

    def propose_rule(self, content: str, domain: str | None, agent: str | None) -> str:
        """A model's rule. It is sent nowhere until a person approves it."""
        return self._teach(content, "proposal", "unchecked", domain, agent, self._scrubbing)

    def propose_lesson(self, task: str, content: str, domain: str | None) -> str:
        """A model's advice. It is recalled as unchecked."""
        return self._advise(task, content, None, domain, "proposal", RECALL_FLOOR, self._scrubbing)

    def suggest_verdict(
        self, task_id: str, success: bool, note: str | None
    ) -> builtins.list[Memory]:
        """A model's feedback on a run."""
        note = self._excerpt("note", note, self._scrubbing, compacting.NOTE_LIMIT) if note else ""
        run = self._run(task_id)
        with self._database.write(LESSONS) as sql:
            return learning.suggest(sql, run, checks.flag("success", success), note).lessons

    def count_task(self, every: int) -> bool:
        """Count one task. True for exactly one caller in each `every`, across processes."""
        with self._database.write(LESSONS) as sql:
            count = get_meta(sql, "tasks_since_consolidation") + 1
            due = count >= every
            set_meta(sql, "tasks_since_consolidation", 0 if due else count)
        return due

    def prune_runs(self, days: float) -> None:
        """A bounded number at a time, so that no run waits for a large backlog."""
        with self._database.write(LESSONS) as sql:
            trajectory_store.prune(sql, days)

    def discard(self, memory_id: str) -> bool:
        """A model's `forget`. It yields to an approval that a person makes on another copy."""
        return self._forget(memory_id, by_person=False)

    def stored_task(self, task: str) -> str:
        return compacting.compact_task(task, scrubbing=self._scrubbing)

    def stored_task_id(self, task_id: str) -> str | None:
        return self._name("task_id", task_id)

    def stored_domain(self, domain: str | None) -> str | None:
        return self._name("domain", domain)

    def share(self, url: str, unscrubbed: bool, *, pull_first: bool = False) -> str | None:
        """Have the file synced soon, if it has joined a team. Returns any warning."""
        return background.ask(self._database, url, unscrubbed=unscrubbed, pull_first=pull_first)

    def exclusive(self) -> AbstractContextManager[None]:
        """Hold off our other writers while another program writes the file."""
        return self._database.exclusive()
