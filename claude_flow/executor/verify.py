"""Judging an answer: by its format, then by the caller's function or command."""

import json
import re

from claude_flow.agentic_flow.client import AgenticFlow, describe_stop
from claude_flow.agentic_flow.environment import redact
from claude_flow.errors import AgentError
from claude_flow.hooks import settle
from claude_flow.memory.text import clip
from claude_flow.models import AgentExecutionResult, Verifier
from claude_flow.process.lifecycle import Deadline, run
from claude_flow.process.runners import Command

_FEEDBACK_LIMIT = 100_000


def as_json(answer: str) -> str:
    """The answer without a Markdown fence around it. Raises unless it is one JSON value."""
    fenced = re.fullmatch(r"```\w*\r?\n(.*)```", answer.strip(), re.DOTALL)
    text = fenced[1].strip() if fenced else answer
    try:
        json.loads(text, parse_constant=int)  # `int` refuses NaN and Infinity.
    except (ValueError, RecursionError) as error:
        raise AgentError(f"The answer is not valid JSON: {error}.", "invalid_output") from None
    return text


def check(
    verify: Verifier | str | list[str],
    result: AgentExecutionResult,
    flow: AgenticFlow,
    deadline: Deadline,
) -> tuple[bool, str]:
    """The verdict and its feedback. Raises if the check itself could not be made."""
    try:
        if callable(verify):
            passed, feedback = _by_function(verify, result, deadline)
        else:
            passed, feedback = _by_command(list(verify), result.output, flow, deadline)
    except Exception as error:
        if stopped := deadline.reached():
            raise AgentError(describe_stop(stopped, deadline), stopped) from None
        message = f"The check could not be made: {type(error).__name__}: {error}"
        raise AgentError(redact(message, flow.env), "verifier_error") from error
    return passed, clip(redact(feedback, flow.env).strip(), _FEEDBACK_LIMIT)


def _by_function(
    verify: Verifier, result: AgentExecutionResult, deadline: Deadline
) -> tuple[bool, str]:
    verdict: object = settle(verify(result.model_copy(deep=True)), deadline)
    match verdict:
        case bool():
            return verdict, ""
        case (bool(passed), feedback):
            return passed, str(feedback or "").encode(errors="replace").decode()
    raise TypeError(f"verify must return a bool or (bool, feedback), not {type(verdict).__name__}")


def _by_command(
    args: list[str], answer: str, flow: AgenticFlow, deadline: Deadline
) -> tuple[bool, str]:
    finished = run(Command(args, answer.encode(), flow.env, flow.cwd), deadline, flow.runner)
    if finished.stopped:
        raise RuntimeError("it was stopped for printing too much")
    said = f"{finished.stdout.strip()}\n{finished.stderr.strip()}".strip()
    return finished.exit_code == 0, said or f"{args[0]} exited with code {finished.exit_code}."
