"""One try at the task: ask the model, then judge its answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from claude_flow.agentic_flow.events import OnText, Reply
from claude_flow.agentic_flow.request import Request
from claude_flow.errors import AgentError, Failure
from claude_flow.executor.calls import ModelCalls
from claude_flow.executor.interruption import Interruption
from claude_flow.executor.json_answer import as_json

INTERRUPTED = Failure("cancelled", "Interrupted.")
_REJECTIONS = ("empty", "invalid_output", "verification")


@dataclass(frozen=True)
class Attempt:
    """What came of one try. Without a failure, its answer was accepted."""

    request: Request
    reply: Reply
    output: str
    failure: Failure | None
    verified: bool | None = None
    """The check's verdict, if it gave one."""
    warnings: Sequence[str] = ()

    @property
    def prompt(self) -> str:
        return self.request.messages[-1]["content"]

    @property
    def rejection(self) -> str | None:
        """What was wrong with the answer, if it is something that another try could put right."""
        return self.failure.message if self.failure and self.failure.kind in _REJECTIONS else None


Check = Callable[[Attempt], tuple[bool, str]]


def attempt(
    request: Request,
    calls: ModelCalls,
    check: Check | None,
    on_text: OnText | None,
    interruption: Interruption,
) -> Attempt:
    received: list[str] = []
    asked: Attempt | None = None
    with interruption:
        reply = calls.ask(request, on_text, received)
        asked = Attempt(request, reply, reply.text, reply.failure, warnings=reply.warnings)
        return asked if asked.failure else _judged(asked, check)
    return replace(asked or Attempt(request, Reply(), "".join(received), None), failure=INTERRUPTED)


def _judged(tried: Attempt, check: Check | None) -> Attempt:
    try:
        if tried.request.output_format == "json":
            tried = replace(tried, output=as_json(tried.output))
        if check is None:
            return tried
        passed, feedback = check(tried)
    except AgentError as error:
        return replace(tried, failure=error.failure)
    rejection = Failure("verification", feedback or "The check rejected the answer.")
    return replace(tried, verified=passed, failure=None if passed else rejection)
