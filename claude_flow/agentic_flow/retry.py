"""Trying a call again, for named failures only and never past the deadline."""

from collections.abc import Callable

import tenacity

from claude_flow.agentic_flow.replies import Reply
from claude_flow.process.lifecycle import Deadline

TRANSIENT = frozenset({"busy", "incomplete", "network", "overloaded", "rate_limit", "server"})
MAX_CALLS = 3
_backoff = tenacity.wait_exponential(multiplier=0.5) + tenacity.wait_random(0, 0.5)


def pause(deadline: Deadline, seconds: float) -> None:
    """Sleep, waking on cancellation. The testing kit replaces this."""
    deadline.cancel.wait(seconds)


def with_retries(
    call: Callable[[], Reply],
    deadline: Deadline,
    allowed: Callable[[Reply], bool] = lambda reply: True,
) -> Reply:
    """The first reply that is not a transient failure, or the last one."""

    def reply_of(state: tenacity.RetryCallState) -> Reply:
        assert state.outcome is not None
        reply: Reply = state.outcome.result()
        return reply

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_result(
            lambda reply: bool(reply.error and reply.error.kind in TRANSIENT and allowed(reply))
        ),
        wait=lambda state: max(_backoff(state), reply_of(state).last.retry_after),
        stop=lambda state: (
            state.attempt_number >= MAX_CALLS or state.upcoming_sleep >= deadline.remaining()
        ),
        sleep=lambda seconds: pause(deadline, seconds),
        retry_error_callback=reply_of,
    )
    return retrying(call)
