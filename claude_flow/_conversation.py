"""A conversation as one text, as results and the testing kit show it."""

from collections.abc import Sequence

TASK_LEAD = "\n\n---\n\nTask: "


def as_one_prompt(turns: Sequence[str]) -> str:
    """The earlier turns, then the last, which ends with the task."""
    *earlier, last = turns
    if not earlier:
        return last
    return "\n\n".join(earlier) + ("\n\n" if TASK_LEAD in last else TASK_LEAD) + last
