"""Trying until an answer passes, or the attempts, the time or the money run out."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from claude_flow.agentic_flow.events import OnText
from claude_flow.agentic_flow.request import assistant, user
from claude_flow.errors import AgentError, Failure
from claude_flow.executor.attempt import Attempt, attempt
from claude_flow.executor.calls import ModelCalls
from claude_flow.executor.interruption import Interruption
from claude_flow.executor.job import Job
from claude_flow.memory import prompt

log = logging.getLogger("claude_flow")


@dataclass(frozen=True)
class Solution:
    """Every attempt, and why the last is not an accepted answer, if it is not."""

    attempts: tuple[Attempt, ...] = ()
    failure: Failure | None = None

    def after(self, latest: Attempt) -> "Solution":
        return Solution((*self.attempts, latest), latest.failure)

    @property
    def best(self) -> Attempt | None:
        """The last attempt, unless an outage left it with no text: then the rejected one before."""
        answered = [each for each in self.attempts if each.output or each.rejection]
        return (answered or self.attempts)[-1] if self.attempts else None

    @property
    def rejections(self) -> list[str]:
        return [each.rejection for each in self.attempts if each.rejection]

    @property
    def was_checked(self) -> bool:
        return any(each.verified is not None for each in self.attempts)


def solve(
    job: Job,
    recalled: prompt.Recall,
    calls: ModelCalls,
    check: Callable[[Solution], tuple[bool, str]],
    on_text: OnText | None,
    interruption: Interruption,
) -> Solution:
    options, solution = job.options, Solution()
    # Text that may yet be replaced or unwrapped is held back.
    live = on_text if options.attempts == 1 and options.output_format != "json" else None

    turns = [
        turn for each in recalled.examples for turn in (user(each.task), assistant(each.answer))
    ]

    def check_after(earlier: Solution, latest: Attempt) -> tuple[bool, str]:
        return check(earlier.after(latest))

    for number in range(1, options.attempts + 1):
        try:
            request, warnings = calls.request([*turns, user(_prompt(job, recalled, solution))])
        except AgentError as error:
            solution = replace(solution, failure=error.failure)
            break
        judge = partial(check_after, solution) if options.verify else None
        latest = attempt(request, calls, judge, live, interruption)
        solution = solution.after(replace(latest, warnings=(*warnings, *latest.warnings)))
        outcome = latest.failure.kind if latest.failure else "accepted"
        log.debug("%s: attempt %d: %s", job.task_id, number, outcome)
        if not latest.rejection:
            break
    with interruption:
        if on_text and not live and solution.best and solution.best.output:
            on_text(solution.best.output)
    return solution


def _prompt(job: Job, recalled: prompt.Recall, so_far: Solution) -> str:
    task, history = job.options.task, ""
    if so_far.attempts:
        last = so_far.attempts[-1]
        answer = prompt.without_echo(last.output, last.prompt, task)
        history = prompt.rejection(answer, so_far.rejections)
    return prompt.compose(task, recalled.text, history)
