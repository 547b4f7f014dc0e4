"""The `"agentic-flow"` lesson backend: `reasoningbank` subcommands in a subprocess."""

import builtins
import json
from typing import Any, TypeVar

from claude_flow._model import Model
from claude_flow.agentic_flow import args
from claude_flow.agentic_flow.client import AgenticFlow, parse
from claude_flow.agentic_flow.retry import with_retries
from claude_flow.memory import checks
from claude_flow.memory.lessons.backend import EmbeddedBackend
from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.models import (
    BankStats,
    Consolidation,
    Learned,
    Memory,
    Ranking,
    Sort,
    Trajectory,
)
from claude_flow.memory.lessons.recall import by_evidence
from claude_flow.process.deadline import Deadline

T = TypeVar("T")

_PATIENCE_SECONDS = 600  # The first call may have a whole bank to embed.


class _Row(Model):
    """A `patterns` row."""

    pattern_data: str
    confidence: float
    id: str
    usage_count: int
    created_at: str
    last_used: str | None
    score: float | None = None
    why: Ranking | None = None

    def to_memory(self) -> Memory:
        *columns, score, why = dict(self).values()
        return Lesson.from_row(tuple(columns)).to_memory(score=score, why=why)


class AgenticFlowBackend:
    """Works on the file of `local`, which also decides what each run teaches."""

    def __init__(
        self, flow: AgenticFlow, local: EmbeddedBackend, deadline: Deadline | None = None
    ) -> None:
        self._flow, self._local, self._deadline = flow, local, deadline

    def initialize(self) -> None:
        self._call("init", BankStats)

    def retrieve(
        self, query: str, k: int = 3, domain: str | None = None, min_confidence: float = 0.5
    ) -> builtins.list[Memory]:
        return self._search(query, k, domain, min_confidence, for_a_run=False)

    def recall(
        self, task: str, k: int, domain: str | None, min_confidence: float
    ) -> builtins.list[Memory]:
        return self._search(task, k, domain, min_confidence, for_a_run=True)

    def list(
        self, sort: Sort = "created_at", limit: int = 10, domain: str | None = None
    ) -> builtins.list[Memory]:
        if not self._local.list(sort, min(limit, 1), domain):
            return []
        options = {"sort": sort, "limit": limit, "domain": self._local.stored_domain(domain)}
        return [row.to_memory() for row in self._call("list", list[_Row], None, **options)]

    def consolidate(self, *, dry_run: bool = False) -> Consolidation:
        if not self._local.path.exists():
            return Consolidation(dry_run=dry_run)
        return self._call("consolidate", Consolidation, dry_run=dry_run)

    def stats(self) -> BankStats:
        if not self._local.path.exists():
            return self._local.stats()
        theirs = self._call("status", BankStats).model_dump(exclude_unset=True)
        return self._local.stats().model_copy(update=theirs)

    def learn(self, run: Trajectory) -> Learned:
        learned = self._local.learn(run)
        if learned.lessons:
            self._call("learn", list[_Row], {"ids": [lesson.id for lesson in learned.lessons]})
        return learned

    def _search(
        self, query: str, k: int, domain: str | None, floor: float, *, for_a_run: bool
    ) -> builtins.list[Memory]:
        k, floor = checks.count("k", k), checks.fraction("min_confidence", floor)
        if not (k and query.strip() and self._local.path.exists()):
            return []
        query = self._local.stored_task(query)
        options = {"k": k, "domain": self._local.stored_domain(domain), "min_confidence": floor}
        rows = self._call("retrieve", list[_Row], {"query": query}, **options, scoped=for_a_run)
        # agentic-flow ranks by likeness alone, so its best may hold none of what was checked.
        ours = (self._local.recall if for_a_run else self._local.retrieve)(query, k, domain, floor)
        vouched = [each for each in ours if each.evidence != "unchecked"]
        return by_evidence([*(row.to_memory() for row in rows), *vouched], k)

    def _call(self, subcommand: str, shape: type[T], stdin: object = None, **options: Any) -> T:
        arguments = args.reasoningbank(subcommand, self._local.path, **options)
        deadline = self._deadline or Deadline(_PATIENCE_SECONDS)
        self._local.initialize()
        with self._local.exclusive():
            reply = with_retries(
                lambda: self._flow.call(arguments, deadline, json.dumps(stdin)), deadline
            )
        return parse(reply, shape)
