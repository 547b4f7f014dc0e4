"""Memory's part of one run: recall before it, learning after it. Neither can break the run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from pydantic import ValidationError

from claude_flow._model import explain
from claude_flow.config import ReasoningBankConfig
from claude_flow.executor.attempts import Attempts
from claude_flow.executor.memories import Stores
from claude_flow.executor.reflection import reflect
from claude_flow.memory import learning, prompt, text
from claude_flow.memory.models import Learned, Memory, MemoryEntry, Trajectory
from claude_flow.memory.note_store import RUN_KEY_PREFIX
from claude_flow.models import AgentExecutionResult

T = TypeVar("T")

# Failures that say something about the task. A missing key or a rate limit does not.
_INSTRUCTIVE = ("empty", "invalid_output", "refused", "too_large", "verification")
_MAX_NOTES = 3
log = logging.getLogger("claude_flow")


def recall(attempts: Attempts, stores: Stores) -> prompt.Recall:
    options, config = attempts.job.options, attempts.job.config.reasoningbank
    k = given(options.memory_retrieval_k, config.retrieval_k)
    floor = given(options.memory_min_confidence, config.min_confidence)
    lessons: list[Memory] = []
    notes: list[MemoryEntry] = []
    with _forgiven(attempts, "Recall"):
        lessons = stores.lessons(attempts.deadline).retrieve(
            options.task, k, options.memory_domain, floor
        )
    with _forgiven(attempts, "Recall"):
        ids = [lesson.id for lesson in lessons]
        notes = stores.notes._recall(options.task, options.memory_domain, ids, min(k, _MAX_NOTES))

    recalled = prompt.recall(lessons, notes)
    attempts.result.memories_retrieved = len(recalled.lessons)
    attempts.result.memories_used = [lesson.id for lesson in recalled.lessons]
    attempts.result.notes_used = [note.memory_id for note in recalled.notes]
    return recalled


def learn(attempts: Attempts, stores: Stores) -> None:
    job, result = attempts.job, attempts.result
    options, config = job.options, job.config.reasoningbank
    with _forgiven(attempts, "Learning"):
        record = trajectory(job.task_id, result, result.memories_used, attempts.checked)
        # After a rejection, text that never got a verdict is not what went wrong.
        record.answer = (
            attempts.rejected[-1] if attempts.rejected and not result.success else attempts.answer()
        )
        record.domain = options.memory_domain
        record.corrections = [
            prompt.without_echo(r, attempts.prompt, result.task) for r in result.rejections
        ]
        if not options.memory_learning:
            record.teaches, record.credit = False, None
        if options.memory_reflect and record.teaches:
            with _forgiven(attempts, "Reflection"):
                reflect(record, attempts.consult)
        record = learning.compact(record, scrubbing=config.pii_scrubbing)
        learned = stores.lessons()._learn(record)
        if not options.memory_learning:
            return
        result.lessons, result.new_memory_ids = learned.lessons, learned.new
        result.memory_learned = bool(learned.lessons)
        result.memory_verdict = "success" if record.success else "failure"
        result.memory_confidence = record.confidence
        with _forgiven(attempts, "Writing notes"):
            _write_notes(attempts, stores, record, learned)
        with _forgiven(attempts, "Consolidation"):
            count_task(stores, config, options.memory_consolidate_every)


def trajectory(
    task_id: str, result: AgentExecutionResult, used: list[str], checked: bool
) -> Trajectory:
    if result.success:
        teaches = checked or not result.truncated
    else:
        ran_long = result.error_kind == "timeout" and bool(result.output) and result.attempts == 1
        teaches = checked or ran_long or result.error_kind in (None, *_INSTRUCTIVE)
    return Trajectory(
        **result.model_dump(include={"agent", "task", "success", "error", "error_kind"}),
        **result.model_dump(include={"provider", "model", "tokens", "cost", "duration"}),
        task_id=task_id,
        answer=result.output,
        verified=checked,
        corrections=result.rejections,
        teaches=teaches,
        used=used,
        # What was recalled answers for the first attempt. Later ones had the feedback.
        credit=(result.success and not result.rejections) if checked else None,
    )


def count_task(stores: Stores, config: ReasoningBankConfig, every: int | None = None) -> None:
    if every is None and not config.auto_consolidate:
        return
    if stores.bank._count_task(every or config.consolidate_every):
        stores.lessons().consolidate()


def _write_notes(attempts: Attempts, stores: Stores, record: Trajectory, learned: Learned) -> None:
    """Leave what was verified and what was tried, for other agents and for a restarted job."""
    if not (record.verified and learned.lessons):
        return
    key, task = RUN_KEY_PREFIX + learned.lessons[0].id, text.clip(record.task, 300)

    def short(words: str) -> str:
        return learning.excerpt(words, 600, scrubbing=not record.verbatim)

    notes = [
        ("error", f"Rejected for: {task}\nAnswer: {short(answer)}\nWhy: {short(why)}", short(why))
        for answer, why in zip(attempts.rejected, attempts.result.rejections, strict=True)
    ]
    if record.success:
        notes.append(("result", f"Verified for: {task}\nAnswer: {record.answer}", ""))
    written = {note.content for note in stores.notes._keyed(key)}
    for type, content, feedback in dict.fromkeys(notes):
        if content not in written:
            metadata = {"task_id": record.task_id} | ({"feedback": feedback} if feedback else {})
            stores.notes.write(record.agent, content, type, key, metadata, domain=record.domain)


def given(option: T | None, setting: T) -> T:
    return setting if option is None else option


@contextmanager
def _forgiven(attempts: Attempts, step: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = explain(error) if isinstance(error, ValidationError) else str(error)
        warning = f"{step} was skipped: {cause}"
        if warning not in attempts.result.warnings:
            log.warning("%s", warning)
        attempts.warn(warning)
        error.__traceback__ = None  # From Python 3.12, it would hold the run in a cycle.
