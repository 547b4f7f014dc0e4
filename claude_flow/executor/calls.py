"""A run's calls to its model: fitted to that model, held to the budget, and traced."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from http import HTTPStatus

from claude_flow._telemetry import span
from claude_flow.agentic_flow.events import OnText, Reply
from claude_flow.agentic_flow.request import Message, Request, user
from claude_flow.agentic_flow.retry import with_retries
from claude_flow.errors import Failure
from claude_flow.executor.budget import Budget
from claude_flow.executor.job import Job
from claude_flow.executor.json_answer import as_json
from claude_flow.known_models import THINKING_MAX_TOKENS
from claude_flow.process.deadline import Deadline

_CONSULTATION_TOKENS = 1024
log = logging.getLogger("claude_flow")


class ModelCalls:
    """Each method raises `AgentError` if the budget leaves no room for its call."""

    def __init__(self, job: Job, budget: Budget, deadline: Deadline) -> None:
        self._job, self.budget, self.deadline = job, budget, deadline

    def request(self, messages: Sequence[Message]) -> tuple[Request, list[str]]:
        """The run's options as a request, and a warning for each that had to give way."""
        options, target, warnings = self._job.options, self._job.target, []
        temperature = options.temperature
        if temperature is not None and not target.traits.takes_temperature:
            warnings.append(f"temperature was left out, because {target.model} does not take one.")
            temperature = None
        wanted = options.max_tokens or self._room(None)
        request = self._request(messages, wanted)
        if request.max_tokens != wanted:
            warnings.append(
                f"{self.budget.cap_name} limits the answer to {request.max_tokens} tokens."
            )
        job = self._job
        uses_tools = bool(job.toolbox.specs)
        request = replace(
            request,
            temperature=temperature,
            output_format="json" if job.wants_json else options.output_format,
            instructions=job.instructions or None,
            tools=job.toolbox.specs or None,
            output=job.output_shape.for_request(enforce=target.traits.enforces_schemas)
            if job.output_shape
            else None,
            effort=target.traits.effort_with_tools if uses_tools and request.reasoning else None,
        )
        return request, warnings

    def ask(self, request: Request, on_text: OnText | None, received: list[str]) -> Reply:
        """With retries, if the run wants them. `received` follows the latest call's text."""

        def collect(text: str) -> None:
            received.append(text)
            if on_text:
                on_text(text)

        def call() -> Reply:
            received.clear()
            return self._call(request, collect)

        def may_retry(reply: Reply) -> bool:
            repeats_text = bool(on_text and reply.text)
            return not repeats_text and self.budget.has_room()

        retries = self._job.options.retry_on_error
        return with_retries(call, self.deadline, may_retry) if retries else call()

    def consult(self, system: str, prompt: str) -> str:
        """One extra call for a JSON reply. Raises if none comes."""
        request = self._request([user(prompt)], self._room(_CONSULTATION_TOKENS), system)
        reply = self._call(replace(request, output_format="json"), None)
        reply.raise_for_error()
        return as_json(reply.text)

    def _room(self, usual: int | None) -> int | None:
        return THINKING_MAX_TOKENS if self._job.target.traits.thinks else usual

    def _request(
        self, messages: Sequence[Message], max_tokens: int | None, system: str | None = None
    ) -> Request:
        options, target = self._job.options, self._job.target
        text = "".join(
            [system or "", *(each["content"] + str(each.get("results", "")) for each in messages)]
        )
        return Request(
            options.agent,
            target.provider,
            target.model,
            tuple(messages),
            max_tokens=self.budget.allow(text, max_tokens),
            system=system,
            reasoning=target.provider == "openai" and target.traits.openai_reasoning,
            verbose=options.verbose,
        )

    def _call(self, request: Request, on_text: OnText | None) -> Reply:
        job, budget = self._job, self.budget
        if job.pace:
            job.pace.wait(self.deadline)
        with span("chat", request.model, request.provider, request.model) as record:
            reply = job.flow.ask(
                request, job.target.access, self.deadline, on_text, budget.load_prices
            )
            usage, kind = reply.last.usage, reply.failure and reply.failure.kind
            ending = "error" if kind else "length" if reply.last.truncated else "stop"
            record(
                {
                    "gen_ai.request.max_tokens": request.max_tokens,
                    "gen_ai.request.temperature": request.temperature,
                    "gen_ai.response.finish_reasons": [ending],
                    "gen_ai.usage.input_tokens": usage.input_tokens,
                    "gen_ai.usage.output_tokens": usage.output_tokens,
                    "error.type": kind,
                }
            )
        budget.add(usage)
        if kind == "rate_limit" and job.pace:
            job.pace.hold(reply.last.retry_after)
        log.debug("%s: %s answered with %s (%r)", job.task_id, request.model, kind or ending, usage)
        if reply.failure and reply.last.status == HTTPStatus.NOT_FOUND:
            return replace(reply, failure=self._with_origin(reply.failure))
        return reply

    def _with_origin(self, not_found: Failure) -> Failure:
        target = self._job.target
        advice = (
            f"The model name {target.model} came from {target.named_by}. To change it, pass "
            f"`model=` or `--model`, or run `claude-flow config set providers.{target.provider}"
            ".model NAME`. If the name is right, check the endpoint."
        )
        return Failure(not_found.kind, f"{not_found.message.rstrip('.')}. {advice}")
