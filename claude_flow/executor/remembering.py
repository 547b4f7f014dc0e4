"""Memory's part of one run: recall before it, learning after it. Neither can break the run."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from claude_flow._model import explain
from claude_flow.errors import Failure
from claude_flow.executor.calls import ModelCalls
from claude_flow.executor.job import Job
from claude_flow.executor.memory_switch import RunMemory
from claude_flow.executor.reflection import distil, judge
from claude_flow.executor.solve import Solution, own_words
from claude_flow.memory import prompt
from claude_flow.memory.lessons import account, teaching
from claude_flow.memory.lessons.likeness import tokens
from claude_flow.memory.lessons.models import Learned, Memory, Trajectory
from claude_flow.memory.lessons.recall import STANDING_LIMIT, Rules
from claude_flow.memory.masking import masked_labels
from claude_flow.memory.notes.note import MemoryEntry
from claude_flow.process.deadline import Deadline
from claude_flow.settings.config import ReasoningBankConfig

_MAX_NOTES = 3
_OWN_LESSONS = 3  # More than a task is likely to have.
log = logging.getLogger("claude_flow")


@dataclass(frozen=True)
class Recalled:
    prompt: "prompt.Recall" = field(default_factory=prompt.Recall)
    warnings: Sequence[str] = ()
    refusal: Failure | None = None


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
        return Recalled()
    warnings += filter(None, [job.memory.share(pull_first=True)])
    k, floor = config.limits(options.memory_retrieval_k, options.memory_min_confidence)
    if k == 0:
        return Recalled(warnings=warnings)
    file, task, domain = job.memory.file, job.subject, options.memory_domain
    stored_task = file.lessons.stored_task(task)
    lessons, notes, rules = list[Memory](), list[MemoryEntry](), Rules([])
    with _AsWarning("Recall", warnings):
        rules = file.lessons.rules(task, domain, options.agent)
    with _AsWarning("Recall", warnings):
        spare = _OWN_LESSONS if job.is_scored else 0
        lessons = job.memory.backend(deadline).recall(task, min(k + spare, 100), domain, floor)
    if job.is_scored:
        words = tokens(stored_task)
        lessons = [each for each in lessons if tokens(each.task) != words][:k]
        others = [each for each in rules.sent if each.always or tokens(each.task) != words]
        rules = rules._replace(sent=others)
    with _AsWarning("Recall", warnings):
        own = [lesson.id for lesson in lessons if lesson.task == stored_task]
        notes = file.notes.recall(task, domain, own, min(k, _MAX_NOTES))
    if rules.standing_size > STANDING_LIMIT:
        message = (
            f"The standing rules for this run take {rules.standing_size:,} characters, and the "
            f"limit is {STANDING_LIMIT:,}. Shorten or forget some, or give them a domain or an "
            "agent. `claude-flow agent memory list --kind rule` shows them."
        )
        return Recalled(warnings=warnings, refusal=Failure("too_large", message))
    counts = len(lessons), len(rules.sent), len(notes)
    log.debug("%s: recalled %d lessons, %d rules and %d notes", job.task_id, *counts)
    needs_only_its_task = not (job.material or job.earlier or job.toolbox.specs)
    shown = prompt.recall(stored_task, lessons, notes, rules.sent, as_turns=needs_only_its_task)
    return Recalled(shown, warnings)


def learn(
    job: Job, recalled: Recalled, solution: Solution, calls: ModelCalls, duration: int
) -> Learning:
    if job.memory is None or recalled.refusal:
        return Learning()
    learning = _learn(job, job.memory, recalled, solution, calls, duration)
    problem = job.memory.share()
    return replace(learning, warnings=[*learning.warnings, problem]) if problem else learning


def _learn(
    job: Job,
    memory: RunMemory,
    recalled: Recalled,
    solution: Solution,
    calls: ModelCalls,
    duration: int,
) -> Learning:
    options, config, warnings = job.options, job.config.reasoningbank, list[str]()
    with _AsWarning("Learning", warnings):
        run = _trajectory(job, recalled, solution, duration)
        if options.memory_reflect and run.teaches:
            with _AsWarning("Reflection", warnings):
                run = judge(run, calls.consult)
                run = distil(run, calls.consult)
        run = run.model_copy(update={"tokens": calls.budget.tokens, "cost": calls.budget.cost})
        learned = memory.backend().learn(run)
        log.debug("%s: wrote %d lessons", job.task_id, len(learned.lessons))
        if config.keep_runs_days:
            memory.file.lessons.prune_runs(config.keep_runs_days)
        if not options.memory_learning or solution.is_idle:
            return Learning(warnings=warnings)
        warnings += _masked_corrections(run, memory)
        with _AsWarning("Writing notes", warnings):
            stored_id = memory.file.lessons.stored_task_id(run.task_id)
            # Not if a person's lesson for the task stood against the check.
            if run.verified and learned.lessons and learned.lessons[0].task_id == stored_id:
                rejected = [
                    pair
                    for pair in _rejected(job, recalled, solution)
                    if pair[1] in run.corrections
                ]
                memory.file.notes.record(run, learned.lessons[0].id, rejected)
        with _AsWarning("Consolidation", warnings):
            count_task(memory, config, options.memory_consolidate_every)
        return Learning(run, learned, warnings)
    return Learning(warnings=warnings)


def count_task(memory: RunMemory, config: ReasoningBankConfig, every: int | None = None) -> None:
    if every is None and not config.auto_consolidate:
        return
    if memory.file.lessons.count_task(every or config.consolidate_every):
        log.debug("Consolidating %s", memory.file.lessons.path)
        memory.backend().consolidate()


def _masked_corrections(run: Trajectory, memory: RunMemory) -> list[str]:
    """A model would copy a label such as `[EMAIL]`, so whoever wrote the check should know."""
    said = "\n".join(filter(teaching.is_prose, run.corrections))
    if not (labels := said and masked_labels(said, memory.file.lessons.stored_task(said))):
        return []
    return [
        f"The check's feedback was scrubbed, so agents will see {labels} in place of part of it. "
        "To keep it as written, pass memory_scrub=False or --no-scrub."
    ]


def _trajectory(job: Job, recalled: Recalled, solution: Solution, duration: int) -> Trajectory:
    options, failure, best = job.options, solution.failure, solution.best
    rejected = _rejected(job, recalled, solution)
    answer = own_words(best.output, job, recalled.prompt, solution.attempts[:-1]) if best else ""
    error = failure.message if failure else None
    if rejected and failure:
        # After a rejection, text that never got a verdict is not what went wrong.
        answer = rejected[-1][0]
        error = rejected[-1][1] if failure.kind == "verification" else error
    if job.workspace and (changes := job.workspace.changes()):
        answer = account.CHANGE + changes
    facts = Trajectory(
        task_id=job.task_id,
        agent=options.agent,
        task=job.subject,
        domain=options.memory_domain,
        provider=job.target.provider,
        model=job.target.model,
        duration=duration,
        answer=answer,
        success=failure is None,
        verified=solution.was_checked,
        error=error,
        error_kind=failure.kind if failure else None,
        corrections=[why for _, why in rejected],
        rejected={why: answer for answer, why in rejected} if not job.workspace else {},
        used=[each.id for each in (*recalled.prompt.lessons, *recalled.prompt.rules)],
    )
    truncated = bool(best and best.reply.last.truncated)
    learning = not solution.is_idle and options.memory_learning
    return teaching.assess(facts, truncated=truncated, learning=learning)


def _rejected(job: Job, recalled: Recalled, solution: Solution) -> list[tuple[str, str]]:
    """Each rejected answer and why, as they are to be learned."""
    pairs = []
    for number, each in enumerate(solution.attempts):
        if each.rejection and not each.reply.last.truncated:
            earlier = solution.attempts[:number]
            answer, why = (
                own_words(w, job, recalled.prompt, earlier) for w in (each.output, each.rejection)
            )
            pairs.append((answer, teaching.gist_of(why) if job.workspace else why))
    return pairs
