"""One run, from recall to the last hook. Both executors call this and nothing else."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from claude_flow._telemetry import span
from claude_flow.agentic_flow.events import OnText
from claude_flow.checks.judge import Verdict
from claude_flow.errors import AgentError, Failure
from claude_flow.executor import briefing
from claude_flow.executor.attempt import INTERRUPTED
from claude_flow.executor.budget import Budget
from claude_flow.executor.calls import ModelCalls
from claude_flow.executor.interruption import Interruption
from claude_flow.executor.job import Checked, Job
from claude_flow.executor.remembering import Learning, Recalled, learn, recall
from claude_flow.executor.reporting import build_result
from claude_flow.executor.solve import Solution, solve
from claude_flow.hooks import AgentExecuteError, PostAgentExecute, PreAgentExecute, trigger
from claude_flow.memory.lessons.teaching import gist_of
from claude_flow.process.deadline import Cancellation, Deadline
from claude_flow.result import AgentExecutionResult

_LAST_HOOK_SECONDS = 2
log = logging.getLogger("claude_flow")


def run(job: Job, cancel: Cancellation, on_text: OnText | None = None) -> AgentExecutionResult:
    agent, target = job.options.agent, job.target
    log.debug("%s: running %s on %s, with %s", job.task_id, agent, target.provider, target.model)
    interruption = Interruption(cancel)
    with span("invoke_agent", agent, target.provider, target.model) as record:
        result = _run(job, cancel, on_text or (_echo if job.options.stream else None), interruption)
        record({"gen_ai.agent.name": agent, "error.type": result.error_kind})
    log.debug("%s: ended with %s", job.task_id, result.error_kind or "success")
    interruption.resume(result)
    return result


def _run(
    job: Job, cancel: Cancellation, on_text: OnText | None, interruption: Interruption
) -> AgentExecutionResult:
    deadline = Deadline(job.options.timeout / 1000, cancel)
    budget = Budget(job, deadline)
    recalled, solution, learning = Recalled(), Solution(failure=INTERRUPTED), Learning()

    def check(so_far: Solution) -> Verdict:
        def candidate() -> AgentExecutionResult:
            return build_result(job, recalled, so_far, Learning(), budget, _elapsed(deadline))

        return job.judge.verdict(candidate, so_far.attempts[-1].output)

    try:
        with interruption, _opened(job, deadline) as job:
            recalled = recall(job, deadline)
            if refusal := _announce(job, recalled, deadline) or job.refusal or recalled.refusal:
                solution = Solution(failure=refusal)
            else:
                calls = ModelCalls(job, budget, deadline)
                solution = solve(job, recalled.prompt, calls, check, on_text, interruption)
            if job.workspace:
                job.workspace.keeps_edits = solution.failure is None
    except AgentError as error:
        solution = replace(solution, failure=error.failure)
    if job.workspace and not (job.workspace.keeps_edits or solution.failure):
        solution = replace(solution, failure=INTERRUPTED)
    duration = _elapsed(deadline)
    with interruption:
        learning = learn(job, recalled, solution, ModelCalls(job, budget, deadline), duration)
    result = build_result(job, recalled, solution, learning, budget, duration)
    with interruption:
        if failure := _conclude(job, result, cancel):
            log.warning("%s", failure.message)
            result.warnings.append(failure.message)
    return result


@contextmanager
def _opened(job: Job, deadline: Deadline) -> Iterator[Job]:
    """With its turn in the workspace, and told what is there. Raises `AgentError` otherwise."""
    if job.refusal:
        yield job
        return
    with ExitStack() as stack:
        if job.workspace:
            stack.enter_context(job.workspace.opened(deadline))
        first = stack.enter_context(job.judge.opened(deadline))
        if first:
            job.on_step(Checked(0, first.passed, first.feedback))
        if job.workspace and job.files:
            job.files.begin()
            situation = briefing.situation(job.workspace, job.files, first)
            failure = gist_of(first.feedback) if first and not first.passed else None
            job = replace(
                job,
                instructions=_joined(job.instructions, briefing.instructions(job.workspace)),
                material=_joined(job.material, situation),
                subject=_joined(job.subject, failure),
            )
        yield job


def _joined(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def _announce(job: Job, recalled: Recalled, deadline: Deadline) -> Failure | None:
    """As in JavaScript, a hook that raises here stops the run before it costs anything."""
    if job.hooks is None:
        return None
    payload = PreAgentExecute(
        agent=job.options.agent,
        task=job.options.task,
        provider=job.target.provider,
        timestamp=round(time.time() * 1000),
        memories=[lesson.to_dict() for lesson in recalled.prompt.lessons],
        memoryEnabled=job.memory is not None,
    )
    return trigger(job.hooks, "pre-agent-execute", payload, deadline)


def _conclude(job: Job, result: AgentExecutionResult, cancel: Cancellation) -> Failure | None:
    if job.hooks is None:
        return None
    # The run's own deadline may have passed. A cancelled run's hook still gets a moment.
    patience = Deadline(job.options.timeout / 1000 + _LAST_HOOK_SECONDS, cancel)
    if cancel.is_set():
        patience = Deadline(_LAST_HOOK_SECONDS, Cancellation())
    about = {"agent": result.agent, "task": result.task}
    if result.success:
        success = PostAgentExecute(about, result=result.to_dict(), success=True)
        return trigger(job.hooks, "post-agent-execute", success, patience)
    error = AgentExecuteError(about, error=result.error)
    return trigger(job.hooks, "agent-execute-error", error, patience)


def _elapsed(deadline: Deadline) -> int:
    return round((time.monotonic() - deadline.started) * 1000)


def _echo(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
