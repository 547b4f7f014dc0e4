"""Calling the user's own code, whether it is plain or async."""

import asyncio
import inspect
from collections.abc import Awaitable
from concurrent.futures import wait
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from claude_flow._model import Record
from claude_flow._threads import in_thread
from claude_flow.errors import AgentError
from claude_flow.process.lifecycle import Deadline

T = TypeVar("T")

event_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("event_loop", default=None)
"""The loop of the async caller that this thread works for."""


class HooksManager(Protocol):
    """Receives `pre-agent-execute`, then `post-agent-execute` or `agent-execute-error`."""

    def trigger(self, event: str, payload: Any, /) -> object:
        """May be `async`."""


def trigger(hooks: HooksManager | None, event: str, deadline: Deadline, **payload: Any) -> None:
    """Raises `AgentError` if the hook does."""
    if hooks is None:
        return
    try:
        settle(hooks.trigger(event, Record(payload)), deadline)
    except Exception as error:
        message = f"The {event} hook failed: {type(error).__name__}: {error}"
        raise AgentError(message, deadline.reached() or "hook") from error


def settle(value: T | Awaitable[T], deadline: Deadline) -> T:
    """The value, awaited if need be: on the async caller's loop, else on one of its own."""
    if not inspect.isawaitable(value):
        return value

    async def bounded() -> T:
        # A blocking executor inside the user's code must not wait on this loop.
        event_loop.set(None)
        task = asyncio.ensure_future(value)
        while not task.done() and not deadline.reached():
            await asyncio.wait([task], timeout=0.05)
        if task.cancel() or task.cancelled():
            raise TimeoutError("it did not finish")
        return task.result()

    if loop := event_loop.get():
        future = asyncio.run_coroutine_threadsafe(bounded(), loop)
        while not wait([future], 0.1).done:
            if loop.is_closed():
                raise TimeoutError("its event loop has closed")
        return future.result()
    return in_thread(lambda: asyncio.run(bounded())).result()
