"""A batch that takes its items as it needs them, and gives each result as it finishes."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from claude_flow._threads import in_thread
from claude_flow.errors import ClaudeFlowError, Failure, InvalidInputError
from claude_flow.executor.batch.checkpoint import Checkpoint, opened
from claude_flow.executor.batch.items import Item, parse_item
from claude_flow.executor.job import Job, Planner
from claude_flow.executor.pace import Pace
from claude_flow.executor.run import run
from claude_flow.options import Options
from claude_flow.process.deadline import Cancellation, Deadline
from claude_flow.result import AgentExecutionResult

Numbered = tuple[int, AgentExecutionResult]

# The next item would fail in the same way.
_FATAL = ("auth", "billing", "not_installed")
_BROKEN_CHECKS_IN_A_ROW = 3


class LazyBatch:
    def __init__(
        self, planner: Planner, concurrency: int, max_cost: float | None, checkpoint: Path | None
    ) -> None:
        self.cancel = Cancellation()
        self.resumed = 0
        """How many results came from the checkpoint."""
        self.spent = 0.0
        self._planner, self._concurrency, self._path = planner, concurrency, checkpoint
        self._max_cost = math.inf if max_cost is None else max_cost
        self._dearest: float | None = None
        self._pace, self._stopped, self._saw_every_item = Pace(), False, False
        self._broken_checks = 0
        self._running: dict[Future[AgentExecutionResult], int] = {}

    def results(self, items: Iterable[Options]) -> Generator[Numbered, None, None]:
        """Leaving early cancels the runs under way."""
        if isinstance(items, Sequence):
            for index, given in enumerate(items):
                self._plan(index, given)
        with opened(self._path) if self._path else nullcontext() as checkpoint:
            try:
                try:
                    yield from self._start_all(items, checkpoint)
                except Exception:  # A bad item. What is under way has been paid for.
                    yield from self._drain()
                    raise
                yield from self._drain()
                if checkpoint and self._saw_every_item:
                    checkpoint.renumber()
            finally:
                self.cancel.set()
                wait(self._running)

    def _start_all(
        self, items: Iterable[Options], checkpoint: Checkpoint | None
    ) -> Iterator[Numbered]:
        for index, given in enumerate(items):
            item, job = self._plan(index, given)
            if earlier := checkpoint and checkpoint.take(index, item.keys(job)):
                self.resumed += 1
                if earlier.success and job.output_shape:
                    earlier.parsed = job.output_shape.parse(earlier.output)
                yield index, earlier
                continue
            yield from self._finished(timeout=0)
            while self._running and not (self._has_a_place() and self._can_pay()):
                yield from self._finished()
            if not self._stopped:
                self._pace.wait(Deadline(math.inf, self.cancel))
            if self._stopped or self.cancel.is_set():
                return
            if not self._can_pay():
                message = (
                    f"The batch stopped: another item would pass max_cost (${self._max_cost:g})."
                )
                yield (
                    index,
                    run(
                        replace(job, refusal=Failure("cost_limit", message), memory=None),
                        self.cancel,
                    ),
                )
                return
            self._running[in_thread(partial(self._run, index, item, job, checkpoint))] = index
        self._saw_every_item = True

    def _plan(self, index: int, given: Options) -> tuple[Item, Job]:
        try:
            item = parse_item(given)
            job = self._planner.plan(item.options, sticky=not item.options.memory_database)
        except InvalidInputError as error:
            raise InvalidInputError(f"Item {index}: {error}") from None
        return item, replace(job, pace=self._pace)

    def _has_a_place(self) -> bool:
        # Under a cap, the first item runs alone, to show what one costs.
        is_guessing = self._dearest is None and self._max_cost < math.inf
        return len(self._running) < self._concurrency and not is_guessing

    def _can_pay(self) -> bool:
        """Whether the cap holds if the next item and those under way cost as much as any yet."""
        expected = (self._dearest or 0) * (len(self._running) + 1)
        return self.spent + expected <= self._max_cost and self.spent < self._max_cost

    def _run(
        self, index: int, item: Item, job: Job, checkpoint: Checkpoint | None
    ) -> AgentExecutionResult:
        result = run(job, self.cancel)
        self._broken_checks = (
            self._broken_checks + 1 if result.error_kind == "verifier_error" else 0
        )
        if result.error_kind in _FATAL or self._broken_checks >= _BROKEN_CHECKS_IN_A_ROW:
            self._stopped = True
        if self._max_cost < math.inf and result.tokens and result.cost is None:
            result.warnings.append(
                f"No price is known for {result.model}, so max_cost was not applied."
            )
        if (
            job.memory
            and job.options.memory_learning
            and item.expected
            and result.verified is not None
        ):
            answer = None if result.verified else item.expected
            try:
                job.memory.file.lessons.feedback(job.task_id, result.verified, answer=answer)
            except ClaudeFlowError as error:
                result.warnings.append(f"Teaching the expected answer was skipped: {error}")
        if checkpoint:
            checkpoint.add(index, item.id, item.keys(job), result)
        return result

    def _finished(self, timeout: float | None = None) -> Iterator[Numbered]:
        for future in wait(self._running, timeout, FIRST_COMPLETED).done:
            index, result = self._running.pop(future), future.result()
            self.spent += result.cost or 0
            if result.success or result.cost is not None:
                self._dearest = max(self._dearest or 0, result.cost or 0)
            yield index, result

    def _drain(self) -> Iterator[Numbered]:
        while self._running:
            yield from self._finished()
