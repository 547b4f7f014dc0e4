"""Asking the model until an answer passes, or the attempts, the time or the money run out."""

from collections.abc import Callable
from typing import Any

from claude_flow.agentic_flow import args
from claude_flow.agentic_flow.client import AgenticFlow
from claude_flow.agentic_flow.environment import redact
from claude_flow.agentic_flow.replies import Reply
from claude_flow.agentic_flow.retry import with_retries
from claude_flow.errors import AgentError
from claude_flow.executor import verify
from claude_flow.executor.job import Job
from claude_flow.executor.spending import Spending
from claude_flow.memory import prompt as prompts
from claude_flow.models import AgentExecutionResult
from claude_flow.process.lifecycle import Deadline

OnText = Callable[[str], None]

_REJECTIONS = ("empty", "invalid_output", "verification")


class Attempts:
    """The model's part of a run. It fills in `result` as it goes, so Ctrl-C loses nothing."""

    def __init__(self, job: Job, flow: AgenticFlow, deadline: Deadline) -> None:
        self.job, self.flow, self.deadline = job, flow, deadline
        self.result = AgentExecutionResult(
            success=False,
            agent=job.options.agent,
            task=job.options.task,
            provider=job.provider,
            model=job.model,
        )
        self.prompt = job.options.task
        self.rejected: list[str] = []
        """The answers that `result.rejections` speak of, less any echo of the prompt."""
        self.checked = False
        """Whether `verify` gave a verdict on any attempt."""
        self._spending = Spending(job)
        self.warn(job.access.warning)

    def solve(self, recalled: str, on_text: OnText | None) -> None:
        """Raises `AgentError` unless an answer is accepted."""
        options, result = self.job.options, self.result
        # Text that may yet be replaced or unwrapped is held back.
        live = on_text if options.attempts == 1 and options.output_format != "json" else None
        history = ""
        try:
            while True:
                try:
                    return self._attempt(prompts.compose(options.task, recalled, history), live)
                except AgentError as error:
                    if error.kind not in _REJECTIONS:
                        raise
                    result.rejections.append(str(error))
                    self.rejected.append(self.answer())
                    if result.attempts == options.attempts:
                        raise
                    history = prompts.rejection(self.rejected[-1], result.rejections)
        finally:
            if on_text and not live and result.output:
                on_text(result.output)

    def answer(self) -> str:
        return prompts.without_echo(self.result.output, self.prompt, self.job.options.task)

    def consult(self, system: str, prompt: str) -> str:
        """One extra call for a JSON reply, on the same model and the same budget."""
        max_tokens = self._spending.allow(system + prompt, 1024)
        reply = self._call(prompt, None, system=system, output_format="json", max_tokens=max_tokens)
        reply.raise_for_error()
        return verify.as_json(reply.text)

    def warn(self, *warnings: str | None) -> None:
        known = self.result.warnings
        known += [warning for warning in warnings if warning and warning not in known]

    def fail(self, error: AgentError) -> None:
        message = redact(str(error), self.job.access.variables)
        lead = "Verification failed: " if error.kind == "verification" else ""
        self.result.success, self.result.error_kind = False, error.kind
        self.result.error = lead + message

    def _attempt(self, prompt: str, on_text: OnText | None) -> None:
        options, result = self.job.options, self.result
        reply = self._ask(prompt, on_text)
        if reply.text or not result.rejections or not reply.error or reply.error.kind == "empty":
            # Otherwise the rejected answer is still the best we have.
            result.output, result.verified = reply.text, None
        result.exit_code, result.stderr = reply.exit_code, reply.stderr
        result.truncated = reply.last.truncated
        reply.raise_for_error()
        if options.output_format == "json":
            result.output = verify.as_json(result.output)
        if options.verify:
            candidate = result.model_copy(update={"success": True, "verified": None})
            result.verified, feedback = verify.check(
                options.verify, candidate, self.flow, self.deadline
            )
            self.checked = True
            if not result.verified:
                raise AgentError(feedback or "The check rejected the answer.", "verification")
        result.success = True
        if result.truncated:
            self.warn("The answer stopped at the token limit.")

    def _ask(self, prompt: str, on_text: OnText | None) -> Reply:
        options, pieces = self.job.options, list[str]()
        max_tokens = self._spending.allow(prompt, options.max_tokens)
        if max_tokens != options.max_tokens:
            self.warn(f"maxCostPerTask limits the answer to {max_tokens} tokens.")
        self.prompt = prompt
        self.result.attempts += 1

        def collect(text: str) -> None:
            pieces.append(text)
            if on_text:
                on_text(text)

        def call() -> Reply:
            pieces.clear()
            return self._call(
                prompt,
                collect,
                temperature=options.temperature,
                max_tokens=max_tokens,
                output_format=options.output_format,
            )

        def may_retry(reply: Reply) -> bool:
            repeats_text = bool(on_text and reply.text)
            return options.retry_on_error and not repeats_text and self._spending.has_room()

        try:
            return with_retries(call, self.deadline, may_retry)
        except KeyboardInterrupt:
            self.result.output = "".join(pieces)
            raise

    def _call(self, prompt: str, on_text: OnText | None, **flags: Any) -> Reply:
        job, spending = self.job, self._spending
        arguments = args.run_agent(
            job.options.agent, job.provider, job.model, verbose=job.options.verbose, **flags
        )
        reply = self.flow.call(
            arguments,
            self.deadline,
            stdin=prompt,
            access=job.access,
            on_text=on_text,
            on_ready=spending.warm_up,
        )
        spending.add(reply.last.usage)
        self.result.tokens, self.result.cost = spending.tokens, spending.cost
        self.warn(*reply.warnings, spending.warning())
        return reply
