"""Ctrl-C, or a signal handler that exits, must not lose an answer that was paid for."""

from typing import TypeVar

from claude_flow.process.deadline import Cancellation

Stop = TypeVar("Stop", bound=BaseException)


class Interruption:
    """In a `with` block, turns such an exception into a cancellation, and keeps it for later."""

    def __init__(self, cancel: Cancellation) -> None:
        self._cancel = cancel
        self._stop: BaseException | None = None

    def __bool__(self) -> bool:
        return self._stop is not None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, KeyboardInterrupt | SystemExit):
            return False
        self._stop = self._stop or error
        self._cancel.set()
        return True

    def resume(self, result: object) -> None:
        """Raise what was caught, if anything, with the work so far on it."""
        if self._stop:
            raise with_result(self._stop, result)


def with_result(stop: Stop, result: object) -> Stop:
    vars(stop)["result"] = result
    return stop
