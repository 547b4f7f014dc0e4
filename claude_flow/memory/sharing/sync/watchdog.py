"""A deadline for a server that has accepted the connection and then says nothing."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_POLL_SECONDS = 0.2


class Watchdog:
    """Shuts the socket down, which makes a client that is waiting on it fail."""

    def __init__(self, descriptor: int) -> None:
        self.has_barked = False
        self._socket = socket.socket(fileno=os.dup(descriptor))
        self._until: float | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="sync deadline", daemon=True).start()

    @contextmanager
    def allowing(self, seconds: float) -> Iterator[None]:
        outer, self._until = self._until, time.monotonic() + seconds
        try:
            yield
        finally:
            self._until = outer and time.monotonic() + seconds  # The outer step starts afresh.

    def close(self) -> None:
        self._closed.set()
        self._socket.close()

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            if (until := self._until) and time.monotonic() > until:
                self.has_barked = True
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RDWR)
                return
