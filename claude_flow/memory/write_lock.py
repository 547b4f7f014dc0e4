"""The lock that keeps our writers apart, across processes.

SQLite before 3.51.3 can lose a commit that races with another connection's checkpoint. Checkpoints
run inside COMMIT, so a lock held across COMMIT closes the race.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

WAIT_SECONDS = 30
_POLL_SECONDS = 0.002


@contextmanager
def write_lock(path: str) -> Iterator[None]:
    """Raises `TimeoutError` if no turn comes. The lock dies with the process that holds it."""
    if sys.platform == "win32":
        from filelock import FileLock

        with FileLock(path).acquire(WAIT_SECONDS, _POLL_SECONDS):
            yield
        return

    import fcntl  # filelock, which serves elsewhere, would take as long as the write itself.

    handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    deadline = time.monotonic() + WAIT_SECONDS
    try:
        while True:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise TimeoutError(path) from None
                time.sleep(_POLL_SECONDS)
        yield
    finally:
        fcntl.flock(handle, fcntl.LOCK_UN)  # Closing is not enough if a fork has copied the handle.
        os.close(handle)
