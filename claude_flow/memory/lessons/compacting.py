"""A run as it may be stored: scrubbed, and cut to a few kilobytes."""

from functools import partial

from claude_flow.memory.lessons.likeness import tokens
from claude_flow.memory.lessons.models import Advice, Trajectory
from claude_flow.memory.scrub import digest, scrub, scrub_name
from claude_flow.memory.search import text

MAX_ADVICE = MAX_CORRECTIONS = 3
ANSWER_LIMIT, NOTE_LIMIT = 4000, 1000
_TASK_LIMIT, _TITLE_LIMIT = 2000, 200
_SCRUB_MARGIN = 32_000  # Longer than any secret, so that no cut falls inside the part we keep.


def compact(run: Trajectory, *, scrubbing: bool) -> Trajectory:
    name = scrub_name if scrubbing else str
    short = partial(excerpt, scrubbing=scrubbing)
    task = compact_task(run.task, scrubbing=scrubbing)
    advice = [
        Advice(
            title=text.headline(short(a.title, _TITLE_LIMIT)), content=short(a.content, NOTE_LIMIT)
        )
        for a in run.advice[:MAX_ADVICE]
    ]
    return run.model_copy(
        update={
            "task_id": name(run.task_id),
            "agent": name(run.agent),
            "model": name(run.model),
            "domain": run.domain and name(run.domain),
            "task": task,
            # Two tasks may differ only in what was scrubbed. Sixteen bits are too few to reveal it.
            "variant": "" if task == run.task.strip() else digest(run.task)[:4],
            "answer": short(run.answer, ANSWER_LIMIT),
            "error": run.error and short(run.error, NOTE_LIMIT),
            "corrections": [short(c, NOTE_LIMIT) for c in dict.fromkeys(run.corrections)][
                -MAX_CORRECTIONS:
            ],
            "rejected": {
                short(why, NOTE_LIMIT): short(a, ANSWER_LIMIT) for why, a in run.rejected.items()
            },
            "advice": advice,
            "verbatim": not scrubbing,
        }
    )


def compact_task(task: str, *, scrubbing: bool) -> str:
    """A digest stands in for the middle, so that two long tasks stay two tasks."""
    return excerpt(task, _TASK_LIMIT, f" […{digest(task)[:8]}…] ", scrubbing=scrubbing)


def excerpt(words: str, limit: int, marker: str = " […] ", *, scrubbing: bool) -> str:
    """Scrub, then cut: the other way round would leave half a secret unrecognised."""
    words = text.clip(words, 3 * _SCRUB_MARGIN).encode(errors="replace").decode()
    return text.clip((scrub(words) if scrubbing else words).strip(), limit, marker)


def task_key(run: Trajectory, slot: int = 0) -> str:
    """The same for every compact run of a task in a domain."""
    return digest(" ".join([run.domain or "", str(slot), run.variant, *tokens(run.task)]))
