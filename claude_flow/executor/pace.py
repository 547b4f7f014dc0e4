"""A pause that all the runs of a batch keep, once a provider has told one of them to slow down."""

import time

from claude_flow.agentic_flow import retry
from claude_flow.process.deadline import Deadline

_USUAL_PAUSE_SECONDS = 2


class Pace:
    def __init__(self) -> None:
        self._resume_at = 0.0

    def hold(self, seconds: float) -> None:
        """0 means that the provider named no time."""
        until = time.monotonic() + (seconds or _USUAL_PAUSE_SECONDS)
        self._resume_at = max(self._resume_at, until)

    def wait(self, deadline: Deadline) -> None:
        waited_for = 0.0
        while waited_for != self._resume_at and not deadline.reached():  # It may be put off again.
            waited_for = self._resume_at
            if (seconds := waited_for - time.monotonic()) > 0:
                retry.pause(deadline, min(seconds, deadline.remaining()))
