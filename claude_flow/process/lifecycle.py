"""A child's whole life: start it, follow its output, and leave nothing of it behind.

Its standard streams are unlinked temporary files, not pipes. A file cannot fill up and deadlock,
Node writes to one synchronously, and a descendant that keeps one open holds nobody up.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Literal

from claude_flow._threads import in_thread
from claude_flow.process import runners
from claude_flow.process.runners import Child, Command, Runner, Stdio

MAX_OUTPUT_BYTES = 512 * 2**20
_KEPT_BYTES = 4 * 2**20
_CHUNK_BYTES = 2**20
_POLL_SECONDS = 0.02
_GRACE_SECONDS = 1.5

Stopped = Literal["timeout", "cancelled", "too_large"]

cancellation: ContextVar[threading.Event | None] = ContextVar("cancellation", default=None)
"""Set by an async caller, so that cancelling it reaches every child started on its behalf."""


def cancel_event() -> threading.Event:
    return cancellation.get() or threading.Event()


@dataclass(frozen=True)
class Deadline:
    """When work must end: after `seconds`, or as soon as `cancel` is set."""

    seconds: float
    cancel: threading.Event = field(default_factory=cancel_event)
    started: float = field(default_factory=time.monotonic)

    def remaining(self) -> float:
        return self.seconds - (time.monotonic() - self.started)

    def reached(self) -> Stopped | None:
        if self.cancel.is_set():
            return "cancelled"
        return "timeout" if self.remaining() <= 0 else None


@dataclass(frozen=True)
class Finished:
    """How a child ended, with the last 4 MB of each stream."""

    exit_code: int | None
    stdout: str
    stderr: str
    stopped: Stopped | None


def run(
    command: Command,
    deadline: Deadline,
    runner: Runner | None = None,
    on_output: Callable[[bytes], None] = lambda chunk: None,
) -> Finished:
    """Run a child to its end. However this returns or raises, its process group is gone."""
    if stopped := deadline.reached():
        return Finished(None, "", "", stopped)
    with _stdio(command.stdin) as (stdio, stdout, stderr):
        child = runners.choose_runner(runner).start(command, stdio)
        exited: Future[int] = Future()
        try:
            exited = in_thread(child.wait)
            while not exited.done() and not stopped:
                if chunk := _read(stdout, _CHUNK_BYTES):
                    on_output(chunk)
                else:
                    wait([exited], _POLL_SECONDS)
                flooded = _size(stdout) + _size(stderr) > MAX_OUTPUT_BYTES
                stopped = "too_large" if flooded else deadline.reached()
        finally:
            _end(child, exited)
        # Measured once: a descendant that left the group may still be writing.
        for _ in range(stdout.tell(), min(_size(stdout), MAX_OUTPUT_BYTES), _CHUNK_BYTES):
            on_output(_read(stdout, _CHUNK_BYTES))
        exit_code = exited.result() if exited.done() else None
        return Finished(exit_code, _tail(stdout), _tail(stderr), stopped)


def _end(child: Child, exited: Future[int]) -> None:
    """Ask, wait, then kill. The kill also takes descendants of a child that exited by itself."""
    try:
        if not exited.done():
            child.stop(False)
            wait([exited], _GRACE_SECONDS)
    finally:
        child.stop(True)
        wait([exited], _GRACE_SECONDS)


@contextmanager
def _stdio(stdin: bytes) -> Iterator[tuple[Stdio, BinaryIO, BinaryIO]]:
    """The child's three files, and our own readers of its two outputs."""
    with ExitStack() as stack:
        folder = TemporaryDirectory(prefix="claude-flow-", ignore_cleanup_errors=True)
        stack.callback(folder.cleanup)

        def file(name: str, mode: Literal["ab", "rb"]) -> BinaryIO:
            return stack.enter_context(Path(folder.name, name).open(mode, buffering=0))

        feed = file("in", "ab")
        stdio = Stdio(file("in", "rb"), file("out", "ab"), file("err", "ab"))
        readers = file("out", "rb"), file("err", "rb")
        folder.cleanup()  # Nameless from here on, so a killed Python leaves no prompt on disk.
        while stdin:
            stdin = stdin[feed.write(stdin) :]
        yield stdio, *readers


def _size(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def _read(file: BinaryIO, most: int) -> bytes:
    """Ask for no more than is there: `read` allocates it all first, which fragments the heap."""
    return file.read(min(most, max(0, _size(file) - file.tell())))


def _tail(file: BinaryIO) -> str:
    file.seek(max(0, _size(file) - _KEPT_BYTES))
    return _read(file, _KEPT_BYTES).decode(errors="replace")
