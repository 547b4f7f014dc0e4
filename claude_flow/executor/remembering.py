"""Memory's part of one run: recall before it, learning after it. Neither can break the run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import ValidationError

from claude_flow._model import explain
from claude_flow.executor.calls import ModelCalls
from claude_flow.executor.job import Job
from claude_flow.executor.memory_switch import RunMemory
from claude_flow.executor.reflection import distil, judge
from claude_flow.executor.solve import Solution
from claude_flow.memory import prompt
from claude_flow.memory.lessons import teaching
from claude_flow.memory.lessons.models import Learned, Memory, Trajectory
from claude_flow.memory.notes.note import MemoryEntry
from claude_flow.process.deadline import Deadline
from claude_flow.settings.config import ReasoningBankConfig

_MAX_NOTES = 3
log = logging.getLogger("claude_flow")


@dataclass(frozen=True)
class Recalled:
    prompt: "prompt.Recall" = field(default_factory=prompt.Recall)
    warnings: Sequence[str] = ()


@dataclass(frozen=True)
class Learning:
    run: Trajectory | None = None
    """The run as it was judged, unless learning was off."""
    learned: Learned = field(default_factory=Learned)
    warnings: Sequence[str] = ()


class _AsWarning:
    """In a `with` block, turns an error into a warning that this step was skipped."""

    def __init__(self, step: str, warnings: list[str]) -> None:
        self._step, self._warnings = step, warnings

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Exception):
            return False
        cause = explain(error) if isinstance(error, ValidationError) else str(error)
        if (warning := f"{self._step} was skipped: {cause}") not in self._warnings:
            log.warning("%s", warning)
            self._warnings.append(warning)
        return True


def recall(job: Job, deadline: Deadline) -> Recalled:
    options, config, warnings = job.options, job.config.reasoningbank, list[str]()
    if job.memory is None:
        asked = options.memory_database or options.memory_domain or options.memory_reflect
        if asked and options.enable_memory is None:
            warnings.append("The memory options had no effect, because memory is not enabled.")
        return Recalled(warnings=warnings)

    k, floor = config.limits(options.memory_retrieval_k, options.memory_min_confidence)
    lessons: list[Memory] = []
    notes: list[MemoryEntry] = []
    with _AsWarning("Recall", warnings):
        backend = job.memory.backend(deadline)
        lessons = backend.retrieve(options.task, k, options.memory_domain, floor)
    with _AsWarning("Recall", warnings):
        ids, most = [lesson.id for lesson in lessons], min(k, _MAX_NOTES)
        notes = job.memory.file.notes.recall(options.task, options.memory_domain, ids, most)
    log.debug("%s: recalled %d lessons and %d notes", job.task_id, len(lessons), len(notes))
    return Recalled(prompt.recall(lessons, notes), warnings)


def learn(
    job: Job, recalled: Recalled, solution: Solution, calls: ModelCalls, duration: int
) -> Learning:
    if job.memory is None:
        return Learning()
    options, warnings = job.options, list[str]()
    with _AsWarning("Learning", warnings):
        run = _trajectory(job, recalled, solution, duration)
        if options.memory_reflect and run.teaches:
            with _AsWarning("Reflection", warnings):
                run = judge(run, calls.consult)
                run = distil(run, calls.consult)
        run = run.model_copy(update={"tokens": calls.budget.tokens, "cost": calls.budget.cost})
        learned = job.memory.backend().learn(run)
        log.debug("%s: wrote %d lessons", job.task_id, len(learned.lessons))
        if not options.memory_learning:
            return Learning(warnings=warnings)
        with _AsWarning("Writing notes", warnings):
            if run.verified and learned.lessons:
                job.memory.file.notes.record(run, learned.lessons[0].id, _rejected(job, solution))
        with _AsWarning("Consolidation", warnings):
            count_task(job.memory, job.config.reasoningbank, options.memory_consolidate_every)
        return Learning(run, learned, warnings)
    return Learning(warnings=warnings)


def count_task(memory: RunMemory, config: ReasoningBankConfig, every: int | None = None) -> None:
    if every is None and not config.auto_consolidate:
        return
    if memory.file.lessons.count_task(every or config.consolidate_every):
        log.debug("Consolidating %s", memory.file.lessons.path)
        memory.backend().consolidate()


def _trajectory(job: Job, recalled: Recalled, solution: Solution, duration: int) -> Trajectory:
    options, failure, best = job.options, solution.failure, solution.best
    rejected = _rejected(job, solution)
    answer = prompt.without_echo(best.output, best.prompt, options.task) if best else ""
    facts = Trajectory(
        task_id=job.task_id,
        agent=options.agent,
        task=options.task,
        domain=options.memory_domain,
        provider=job.target.provider,
        model=job.target.model,
        duration=duration,
        # After a rejection, text that never got a verdict is not what went wrong.
        answer=rejected[-1][0] if rejected and failure else answer,
        success=failure is None,
        verified=solution.was_checked,
        error=failure.message if failure else None,
        error_kind=failure.kind if failure else None,
        corrections=[why for _, why in rejected],
        used=[lesson.id for lesson in recalled.prompt.lessons],
    )
    truncated = bool(best and best.reply.last.truncated)
    return teaching.assess(facts, truncated=truncated, learning=options.memory_learning)


def _rejected(job: Job, solution: Solution) -> list[tuple[str, str]]:
    """Each rejected answer and why, less whatever they repeat of our own prompt."""
    task = job.options.task
    return [
        (
            prompt.without_echo(each.output, each.prompt, task),
            prompt.without_echo(each.rejection, each.prompt, task),
        )
        for each in solution.attempts
        if each.rejection
    ]
