"""What the judge finds wrong, whether by a shape, a rule or a check."""

from typing import NamedTuple

from claude_flow.errors import ErrorKind


class Finding(NamedTuple):
    kind: ErrorKind
    message: str
    """For the model's next attempt, and for the user."""
    feedback: str = ""
    """For the memory. Empty if the check gave no reason."""
    is_advice: bool = False
    """The feedback is someone's words, which may hold for other tasks."""
    rule: str | None = None


def tampering(files: dict[str, str]) -> Finding | None:
    names = "; ".join(f"{name} ({why})" for name, why in list(files.items())[:10])
    message = f"Protected files were changed while the check ran: {names}."
    return Finding("verification", message, message) if files else None
