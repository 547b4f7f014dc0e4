"""One run, from recall to the last hook. Both executors call this and nothing else."""

import logging
import threading
import time
from dataclasses import dataclass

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
        deadline = Deadline(self.job.options.timeout / 1000, cancel)
        run = Attempts(self.job, self.flow, deadline)
        result, interrupt = run.result, None
        result.memory_enabled = self.memory is not None
        result.task_id = self.job.task_id if self.memory else None
        try:
            recalled = remembering.recall(run, self.memory) if self.memory else Recall()
            self._announce(recalled, deadline)
            if self.job.problem:
                raise AgentError(self.job.problem, "config")
            run.solve(recalled.text, on_text or (_echo if self.job.options.stream else None))
        except AgentError as error:
            run.fail(error)
        except KeyboardInterrupt as error:
            cancel.set()
            run.fail(AgentError("Interrupted.", "cancelled"))
            interrupt = error

        result.duration = round((time.monotonic() - deadline.started) * 1000)
        if self.memory:
            remembering.learn(run, self.memory)
        self._conclude(result, cancel)
        if interrupt:
            interrupt.result = result  # type: ignore[attr-defined]
            raise interrupt
        return result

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
        about = {"agent": result.agent, "task": result.task}
        patience = (
            Deadline(2, threading.Event())
            if cancel.is_set()
            else Deadline(self.job.options.timeout / 1000 + 2, cancel)
        )
        try:
            if result.success:
                shape = result.to_dict()
                trigger(
                    self.hooks, "post-agent-execute", patience, **about, result=shape, success=True
                )
            else:
                trigger(self.hooks, "agent-execute-error", patience, **about, error=result.error)
        except AgentError as error:
            log.warning("%s", error)
            result.warnings.append(str(error))


def _echo(text: str) -> None:
    print(text, end="", flush=True)
