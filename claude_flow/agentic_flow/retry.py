"""Trying a call again, for named failures only and never past the deadline."""

from collections.abc import Callable
from typing import NamedTuple

import tenacity

from claude_flow.agentic_flow.replies import Reply
from claude_flow.process.lifecycle import Deadline

TRANSIENT = frozenset({"busy", "incomplete", "network", "overloaded", "rate_limit", "server"})
MAX_CALLS = 3
_backoff = tenacity.wait_exponential(multiplier=0.5) + tenacity.wait_random(0, 0.5)


class _Attempt(NamedTuple):
    reply: Reply
    worth_repeating: bool


def pause(deadline: Deadline, seconds: float) -> None:
    """Sleep, waking on cancellation. The testing kit replaces this."""
    deadline.cancel.wait(seconds)


def with_retries(
    call: Callable[[], Reply],
    deadline: Deadline,
    allowed: Callable[[Reply], bool] = lambda reply: True,
) -> Reply:
    """The first reply that is not a transient failure, or the last one."""

    # A `Retrying` lingers until the collector comes, so it must hold neither `call` nor `allowed`.
    def attempt() -> _Attempt:
        reply = call()
        transient = reply.error is not None and reply.error.kind in TRANSIENT
        return _Attempt(reply, transient and allowed(reply))

    retrying = tenacity.Retrying(
        retry=lambda state: _latest(state).worth_repeating,
        wait=lambda state: max(_backoff(state), _latest(state).reply.last.retry_after),
        stop=lambda state: (
            state.attempt_number >= MAX_CALLS or state.upcoming_sleep >= deadline.remaining()
        ),
        sleep=lambda seconds: pause(deadline, seconds),
        retry_error_callback=_latest,
    )
    return retrying(attempt).reply


def _latest(state: tenacity.RetryCallState) -> _Attempt:
    assert state.outcome is not None
    attempt: _Attempt = state.outcome.result()
    return attempt
