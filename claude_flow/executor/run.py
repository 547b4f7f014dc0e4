"""One run, from recall to the last hook. Both executors call this and nothing else."""

import logging
import sys
import time
from contextlib import ExitStack

from claude_flow._telemetry import span
from claude_flow.agentic_flow.events import OnText
from claude_flow.errors import Failure
from claude_flow.executor import verify
from claude_flow.executor.attempt import INTERRUPTED
from claude_flow.executor.calls import ModelCalls
from claude_flow.executor.interruption import Interruption
from claude_flow.executor.job import Job
from claude_flow.executor.remembering import Learning, Recalled, learn, recall
from claude_flow.executor.reporting import build_result
from claude_flow.executor.solve import Solution, solve
from claude_flow.hooks import AgentExecuteError, PostAgentExecute, PreAgentExecute, trigger
from claude_flow.process.deadline import Cancellation, Deadline
from claude_flow.result import AgentExecutionResult
from claude_flow.tools.workspace import Workspace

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
    calls = ModelCalls(job, deadline)
    recalled, solution, learning = Recalled(), Solution(failure=INTERRUPTED), Learning()
    left: list[str] = []  # A warning for each file that could not be put back.

    def check(so_far: Solution) -> tuple[bool, str]:
        candidate = build_result(
            job, recalled, so_far, Learning(), calls.budget, _elapsed(deadline)
        )
        return verify.check(job, candidate, deadline)

    def undo_unless_solved(workspace: Workspace) -> None:
        left.extend(workspace.journal.undo() if solution.failure else ())

    with interruption, ExitStack() as stack:
        if job.workspace:
            stack.enter_context(job.workspace.turn(deadline))
            stack.callback(undo_unless_solved, job.workspace)
        recalled = recall(job, deadline)
        if refusal := _announce(job, recalled, deadline) or job.refusal:
            solution = Solution(failure=refusal)
        else:
            solution = solve(job, recalled.prompt, calls, check, on_text, interruption)
    duration = _elapsed(deadline)
    with interruption:
        learning = learn(job, recalled, solution, calls, duration)
    result = build_result(job, recalled, solution, learning, calls.budget, duration, left)
    with interruption:
        if failure := _conclude(job, result, cancel):
            log.warning("%s", failure.message)
            result.warnings.append(failure.message)
    return result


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
