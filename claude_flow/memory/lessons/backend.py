"""What a run needs of a lesson backend, and the one that works in process."""

import builtins
from contextlib import AbstractContextManager
from typing import Protocol

from claude_flow.memory.lessons import learning, lesson_store
from claude_flow.memory.lessons.bank import ReasoningBank
from claude_flow.memory.lessons.models import (
    BankStats,
    Consolidation,
    Learned,
    Memory,
    Sort,
    Trajectory,
)
from claude_flow.memory.lessons.tables import LESSONS


class LessonBackend(Protocol):
    """The methods mean what those of `ReasoningBank` do."""

    def initialize(self) -> None: ...

    def retrieve(
        self, query: str, k: int = 3, domain: str | None = None, min_confidence: float = 0.5
    ) -> builtins.list[Memory]: ...

    def list(
        self, sort: Sort = "created_at", limit: int = 10, domain: str | None = None
    ) -> builtins.list[Memory]: ...

    def consolidate(self, *, dry_run: bool = False) -> Consolidation: ...

    def stats(self) -> BankStats: ...

    def learn(self, run: Trajectory) -> Learned:
        """Record a run, and whatever it teaches."""


class EmbeddedBackend(ReasoningBank):
    """The bank, with the methods that runs use and callers do not."""

    def learn(self, run: Trajectory) -> Learned:
        run = learning.compact(run, scrubbing=self._scrubbing)
        with self._database.write(LESSONS) as sql:
            learned = learning.learn(sql, run)
        self._embed_new()
        return learned

    def count_task(self, every: int) -> bool:
        """Count one task. True for exactly one caller in each `every`, across processes."""
        with self._database.write(LESSONS) as sql:
            count = lesson_store.get_counter(sql, "tasks_since_consolidation") + 1
            due = count >= every
            lesson_store.set_counter(sql, "tasks_since_consolidation", 0 if due else count)
        return due

    def stored_task(self, task: str) -> str:
        return learning.compact_task(task, scrubbing=self._scrubbing)

    def stored_domain(self, domain: str | None) -> str | None:
        return self._name("domain", domain)

    def exclusive(self) -> AbstractContextManager[None]:
        """Hold off our other writers while another program writes the file."""
        return self._database.exclusive()
