"""A batch that takes its items as it needs them, and gives each result as it finishes."""

import logging
import math
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from claude_flow._threads import in_thread
from claude_flow.batch.asked import Asked, Describer, format_1_keys
from claude_flow.batch.checkpoint import Checkpoint, Earlier, opened
from claude_flow.batch.items import Item, parse_item
from claude_flow.errors import ClaudeFlowError, InvalidInputError
from claude_flow.executor.company import Company
from claude_flow.executor.job import Job, Planner
from claude_flow.executor.run import run
from claude_flow.options import Options
from claude_flow.process.deadline import Cancellation, Deadline
from claude_flow.result import AgentExecutionResult

Numbered = tuple[int, AgentExecutionResult]

# The next item would fail in the same way.
_FATAL = ("auth", "billing", "not_installed")
_BROKEN_CHECKS_IN_A_ROW = 3
log = logging.getLogger("claude_flow")


class LazyBatch:
    def __init__(
        self, planner: Planner, concurrency: int, max_cost: float | None, checkpoint: Path | None
    ) -> None:
        self.cancel = Cancellation()
        self.resumed = 0
        """How many results came from the checkpoint."""
        self.spent = 0.0
        self._planner, self._concurrency, self._path = planner, concurrency, checkpoint
        self._company, self._describer = Company(max_cost), Describer()
        self._stopped = self._saw_every_item = False
        self._unstarted: list[Numbered] = []
        self._has_a_result, self._broken_checks = False, 0
        self._announced: set[tuple[str, ...]] = set()
        self._running: dict[Future[AgentExecutionResult], int] = {}

    def results(
        self, items: Iterable[Options], preview: Iterable[Options] | None = None
    ) -> Generator[Numbered, None, None]:
        """Leaving early cancels the runs under way. `preview` is the same items, to look ahead."""
        if isinstance(items, Sequence):
            preview = items
            for index, given in enumerate(items):
                self._plan(index, given)
        with opened(self._path) if self._path else nullcontext() as checkpoint:
            if checkpoint and checkpoint.has_lines and preview:
                self._announce_changes(preview, checkpoint)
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

    def _announce_changes(self, items: Iterable[Options], checkpoint: Checkpoint) -> None:
        counts = Counter(
            self._look_up(index, *self._plan(index, given), checkpoint)[1].changed
            for index, given in enumerate(items)
        )
        checkpoint.give_back()
        for changed, count in counts.items():
            self._announce(changed, "1 item" if count == 1 else f"{count} items")

    def _announce(self, changed: tuple[str, ...], subject: str) -> None:
        if changed and changed not in self._announced:
            self._announced.add(changed)
            what = " and ".join(changed)
            log.warning("%s in %s will run again: the %s changed.", subject, self._path, what)

    def _start_all(
        self, items: Iterable[Options], checkpoint: Checkpoint | None
    ) -> Iterator[Numbered]:
        for index, given in enumerate(items):
            item, job = self._plan(index, given)
            asked, earlier = self._look_up(index, item, job, checkpoint)
            if result := earlier.result:
                self.resumed += 1
                if result.success and job.output_shape:
                    result.parsed = job.output_shape.parse(result.output)
                yield index, result
                continue
            self._announce(earlier.changed, f"Item {index}, and any like it,")
            yield from self._finished(timeout=0)
            while self._running and not self._has_a_place():
                yield from self._finished()
            if not self._stopped:
                self._company.wait(Deadline(math.inf, self.cancel))
            if self._stopped or self.cancel.is_set():
                return
            work = partial(self._run, index, item, job, asked, checkpoint)
            self._running[in_thread(work)] = index
        self._saw_every_item = True

    def _plan(self, index: int, given: Options) -> tuple[Item, Job]:
        try:
            item = parse_item(given)
            job = self._planner.plan(item.options)
        except InvalidInputError as error:
            raise InvalidInputError(f"Item {index}: {error}") from None
        return item, replace(job, company=self._company, is_scored=item.expected is not None)

    def _look_up(
        self, index: int, item: Item, job: Job, checkpoint: Checkpoint | None
    ) -> tuple[Asked | None, Earlier]:
        if checkpoint is None:
            return None, Earlier()
        asked = self._describer.describe(item, job)
        old_keys = format_1_keys(item, job) if checkpoint.has_format_1 else ()
        return asked, checkpoint.take(index, asked, job.target, old_keys)

    def _has_a_place(self) -> bool:
        # Under a cap the first item runs alone, so that the others read what it has had cached.
        goes_alone = self._company.cap.dollars < math.inf and not self._has_a_result
        return len(self._running) < self._concurrency and not goes_alone

    def _run(
        self, index: int, item: Item, job: Job, asked: Asked | None, checkpoint: Checkpoint | None
    ) -> AgentExecutionResult:
        result = run(job, self.cancel)
        self._broken_checks = (
            self._broken_checks + 1 if result.error_kind == "verifier_error" else 0
        )
        is_broken = self._broken_checks >= _BROKEN_CHECKS_IN_A_ROW
        if result.error_kind in _FATAL or is_broken or self._is_over_the_cap(result):
            self._stopped = True
        if job.memory and job.options.memory_learning and item.right_answer:
            try:
                self._teach(item.right_answer, job, result)
            except ClaudeFlowError as error:
                result.warnings.append(f"Teaching the expected answer was skipped: {error}")
        if checkpoint and asked:
            checkpoint.add(index, item.id, asked, result)
        return result

    def _teach(self, right_answer: str, job: Job, result: AgentExecutionResult) -> None:
        assert job.memory
        if result.verified is not None:
            is_right = result.verified and not result.truncated
            answer = None if is_right else right_answer
            job.memory.file.lessons.feedback(job.task_id, is_right, answer=answer)

    def _is_over_the_cap(self, result: AgentExecutionResult) -> bool:
        """The batch's, and not the item's own."""
        return result.error_kind == "cost_limit" and str(self._company.cap) in str(result.error)

    def _finished(self, timeout: float | None = None) -> Iterator[Numbered]:
        for future in wait(self._running, timeout, FIRST_COMPLETED).done:
            index, result = self._running.pop(future), future.result()
            self.spent += result.cost or 0
            self._has_a_result = True
            if self._is_over_the_cap(result) and not result.attempts:
                self._unstarted.append((index, result))
            else:
                yield index, result

    def _drain(self) -> Iterator[Numbered]:
        while self._running:
            yield from self._finished()
        # One result ends the batch and says why. The others that met the cap were never started.
        yield from sorted(self._unstarted, key=lambda each: each[0])[:1]
