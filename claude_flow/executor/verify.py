"""Judging an answer: by the caller's function or command."""

from claude_flow.agentic_flow.access import SECRETS, redact
from claude_flow.errors import AgentError
from claude_flow.executor.job import Job
from claude_flow.hooks import settle
from claude_flow.memory.search.text import clip
from claude_flow.options import Verifier
from claude_flow.process.deadline import Deadline
from claude_flow.process.lifecycle import run
from claude_flow.process.runners import Command
from claude_flow.result import AgentExecutionResult

_FEEDBACK_LIMIT = 100_000


def check(job: Job, result: AgentExecutionResult, deadline: Deadline) -> tuple[bool, str]:
    """The verdict and its feedback. Raises if the check itself could not be made."""
    verify, flow = job.options.verify or [], job.flow
    try:
        if callable(verify):
            passed, feedback = _by_function(verify, result, deadline)
        else:
            passed, feedback = _by_command(list(verify), result.output, job, deadline)
    except Exception as error:
        if stopped := deadline.reached():
            raise AgentError(deadline.describe(stopped), stopped) from None
        message = f"The check could not be made: {type(error).__name__}: {error}"
        raise AgentError(redact(message, flow.env), "verifier_error") from error
    return passed, clip(redact(feedback, flow.env).strip(), _FEEDBACK_LIMIT)


def _by_function(
    verify: Verifier, result: AgentExecutionResult, deadline: Deadline
) -> tuple[bool, str]:
    verdict: object = settle(verify(result), deadline)
    match verdict:
        case bool():
            return verdict, ""
        case (bool(passed), feedback):
            return passed, str(feedback or "").encode(errors="replace").decode()
    raise TypeError(f"verify must return a bool or (bool, feedback), not {type(verdict).__name__}")


def _by_command(args: list[str], answer: str, job: Job, deadline: Deadline) -> tuple[bool, str]:
    env, folder = job.flow.env, job.flow.cwd
    if job.workspace:  # The check will run what the model wrote, which is not to see our keys.
        env = {name: value for name, value in env.items() if name not in SECRETS}
        folder = job.workspace.root
    finished = run(Command(args, answer.encode(), env, folder), deadline, job.flow.runner)
    if finished.stopped:
        raise RuntimeError("it was stopped for printing too much")
    said = f"{finished.stdout.strip()}\n{finished.stderr.strip()}".strip()
    return finished.exit_code == 0, said or f"{args[0]} exited with code {finished.exit_code}."
