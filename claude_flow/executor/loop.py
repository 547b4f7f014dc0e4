"""One run, from recall to the last hook. Both executors call this and nothing else."""

import logging
import sys
import threading
import time
from dataclasses import dataclass
from typing import TypeVar

from claude_flow.agentic_flow.client import AgenticFlow
from claude_flow.errors import AgentError
from claude_flow.executor import remembering
from claude_flow.executor.attempts import Attempts, OnText
from claude_flow.executor.job import Job
from claude_flow.executor.memories import Stores
from claude_flow.hooks import HooksManager, trigger
from claude_flow.memory.prompt import Recall
from claude_flow.models import AgentExecutionResult
from claude_flow.process.lifecycle import Deadline

Stop = TypeVar("Stop", bound=BaseException)
log = logging.getLogger("claude_flow")


@dataclass(frozen=True)
class Run:
    """A run that is ready to start."""

    job: Job
    flow: AgenticFlow
    hooks: HooksManager | None
    memory: Stores | None

    def __call__(
        self, cancel: threading.Event, on_text: OnText | None = None
    ) -> AgentExecutionResult:
        attempts = Attempts(self.job, self.flow, Deadline(self.job.options.timeout / 1000, cancel))
        try:
            self._answer(attempts, on_text)
            self._finish(attempts)
        except KeyboardInterrupt as interrupt:
            cancel.set()
            if not (attempts.result.success or attempts.result.error):
                attempts.fail(AgentError("Interrupted.", "cancelled"))
                self._finish(attempts)
            raise with_result(interrupt, attempts.result) from None
        return attempts.result

    def _answer(self, attempts: Attempts, on_text: OnText | None) -> None:
        options = self.job.options
        attempts.result.memory_enabled = self.memory is not None
        attempts.result.task_id = self.job.task_id if self.memory else None
        asked = options.memory_database or options.memory_domain or options.memory_reflect
        if asked and not self.memory and options.enable_memory is None:
            attempts.warn("The memory options had no effect, because memory is not enabled.")
        try:
            recalled = remembering.recall(attempts, self.memory) if self.memory else Recall()
            self._announce(recalled, attempts.deadline)
            if self.job.problem:
                raise AgentError(self.job.problem, "config")
            attempts.solve(recalled.text, on_text or (_echo if options.stream else None))
        except AgentError as error:
            attempts.fail(error)

    def _finish(self, attempts: Attempts) -> None:
        attempts.result.duration = round((time.monotonic() - attempts.deadline.started) * 1000)
        if self.memory:
            remembering.learn(attempts, self.memory)
        self._conclude(attempts.result, attempts.deadline.cancel)

    def _announce(self, recalled: Recall, deadline: Deadline) -> None:
        """As in JavaScript, a hook that raises here stops the run before it costs anything."""
        trigger(
            self.hooks,
            "pre-agent-execute",
            deadline,
            agent=self.job.options.agent,
            task=self.job.options.task,
            provider=self.job.provider,
            timestamp=round(time.time() * 1000),
            memories=[lesson.to_dict() for lesson in recalled.lessons],
            memoryEnabled=self.memory is not None,
        )

    def _conclude(self, result: AgentExecutionResult, cancel: threading.Event) -> None:
        if self.hooks is None:
            return
        payload: dict[str, object] = {"agent": result.agent, "task": result.task}
        if result.success:
            event = "post-agent-execute"
            payload |= {"result": result.to_dict(), "success": True}
        else:
            event = "agent-execute-error"
            payload |= {"error": result.error}
        # The run's own deadline may have passed. A cancelled run's hook still gets a moment.
        patience = Deadline(self.job.options.timeout / 1000 + 2, cancel)
        if cancel.is_set():
            patience = Deadline(2, threading.Event())
        try:
            trigger(self.hooks, event, patience, **payload)
        except AgentError as error:
            log.warning("%s", error)
            result.warnings.append(str(error))


def with_result(stop: Stop, result: object) -> Stop:
    """Put the work so far on the exception that is stopping it."""
    vars(stop)["result"] = result
    return stop


def _echo(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
