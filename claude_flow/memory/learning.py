"""What a run teaches: the lesson it leaves, and the credit it gives to the lessons it used."""

from functools import partial

from claude_flow.memory import lesson_store, text
from claude_flow.memory.database import Sql
from claude_flow.memory.lesson import Lesson, timestamp
from claude_flow.memory.models import Advice, Learned, Trajectory
from claude_flow.memory.scrub import digest, scrub, scrub_name

MAX_ADVICE = 3
_STEP = {True: 0.05, False: -0.1}  # From 0.7, the third time that it misleads takes it below 0.5.
_TASK_LIMIT, _ANSWER_LIMIT, _ERROR_LIMIT = 2000, 4000, 1000
_SCRUB_MARGIN = 32_000  # Longer than any secret, so that no cut falls inside the part we keep.


def compact(run: Trajectory, *, scrubbing: bool) -> Trajectory:
    """The run as it may be stored: scrubbed, and cut to a few kilobytes."""
    name = scrub_name if scrubbing else str
    short = partial(excerpt, scrubbing=scrubbing)
    advice = [
        Advice(title=text.headline(short(a.title, 200)), content=short(a.content, _ERROR_LIMIT))
        for a in run.advice[:MAX_ADVICE]
    ]
    return run.model_copy(
        update={
            "task_id": name(run.task_id),
            "agent": name(run.agent),
            "model": name(run.model),
            "domain": run.domain and name(run.domain),
            "task": compact_task(run.task, scrubbing=scrubbing),
            "answer": short(run.answer, _ANSWER_LIMIT),
            "error": run.error and short(run.error, _ERROR_LIMIT),
            "corrections": [short(c, _ERROR_LIMIT) for c in dict.fromkeys(run.corrections)][-3:],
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
    """The same for every run of a task in a domain."""
    return digest(f"{run.domain or ''}\n{slot}\n{' '.join(run.task.casefold().split())}")


def drafts(run: Trajectory) -> list[Lesson]:
    """The lessons that a compact run would leave in an empty bank."""
    if not run.teaches:
        return []
    correction = "\n".join(run.corrections)
    advice = run.advice or [
        Advice(title=text.headline(run.task), content=_account(run, correction))
    ]
    verb = "Worked for" if run.success else "Went wrong for"
    source = {
        "task_id": run.task_id,
        "agent_id": run.agent,
        "outcome": "Success" if run.success else "Failure",
    }
    return [
        Lesson(
            {
                "title": item.title,
                "description": f"{verb}: {text.headline(run.task, 200)}",
                "content": item.content,
                "task": run.task,
                "domain": run.domain,
                "source": source,
                "origin": "reflection" if run.advice else "run",
                "key": task_key(run, slot),
                "verified": run.verified,
                "correction": correction,
                "runs": 1,
                "verbatim": run.verbatim,
            },
            run.confidence,
        )
        for slot, item in enumerate(advice)
    ]


def _account(run: Trajectory, correction: str) -> str:
    if run.success:
        answer = text.clip(run.answer, 1200) or "The task succeeded."
        lead = f"Correction: {text.clip(correction, 800)}\nAccepted answer: " if correction else ""
        return lead + answer
    cause = text.clip(correction or run.error or "The answer was judged wrong.", 800)
    tried = f"\nRejected answer: {text.clip(run.answer, 300)}" if run.answer else ""
    return f"What went wrong: {cause}{tried}"


def learn(sql: Sql, run: Trajectory, *, repeat: bool = True) -> Learned:
    """Record a compact run. `repeat` is false when it corrects a run that was counted before."""
    learned, flipped = Learned(), set()
    for draft in drafts(run):
        old = lesson_store.get_by_key(sql, draft.text("key"))
        lesson = _revise(old, draft, run, repeat) if old else draft
        lesson_store.save(sql, lesson)
        learned.lessons.append(lesson.to_memory())
        if not old:
            learned.new.append(lesson.id)
        if not old or old.outcome != lesson.outcome or not run.success:
            flipped.add(lesson.id)
    if learned.lessons and not run.success:
        _retire_advice(sql, run, len(learned.lessons))

    # A lesson that this run has just rewritten already carries the verdict.
    judged = [used for used in run.used if used not in flipped]
    if run.teaches and run.credit is not None:
        run.moves = _credit(sql, judged, run.credit)
    for used in run.used if repeat else ():
        lesson_store.mark_used(sql, used)
    lesson_store.save_trajectory(sql, run)
    return learned


def correct(sql: Sql, run: Trajectory, success: bool, note: str) -> Learned:
    """Give a recorded run its true verdict. Saying it twice counts once."""
    for lesson_id, move in run.moves.items():
        if lesson := lesson_store.get_or_heir(sql, lesson_id):
            _adjust(sql, lesson, -move, "helped" if run.credit else "misled", -1)
    changed = success != run.success
    corrections = [] if changed and success else run.corrections
    truth = {
        "success": success,
        "verified": True,
        "credit": success,
        "moves": {},
        "corrections": [*dict.fromkeys([*corrections, note] if note else corrections)][-3:],
        "advice": [] if changed or note else run.advice,
    }
    return learn(sql, run.model_copy(update=truth), repeat=False)


def _revise(old: Lesson, draft: Lesson, run: Trajectory, repeat: bool) -> Lesson:
    """A newer run replaces what an older one said, except that a guess never replaces a check."""
    data, confidence = old.data | {"runs": old.number("runs") + repeat}, old.confidence
    if run.verified or not old.data.get("verified"):
        data |= draft.data | {"runs": data["runs"], "updated_at": timestamp()}
        earlier = old.text("correction")
        if repeat and earlier and run.success and not (run.corrections or run.advice):
            # It passed first time, perhaps thanks to the correction, so that must stay.
            data |= {"correction": earlier, "content": _account(run, earlier)}
        if old.outcome != draft.outcome:
            confidence = draft.confidence
        elif run.verified and data["content"] != old.text("content"):
            confidence = max(confidence, draft.confidence)
    return Lesson(data, confidence, old.id, old.usage_count, old.created_at, old.last_used)


def _retire_advice(sql: Sql, run: Trajectory, first_unused_slot: int) -> None:
    """Drop what a model concluded from this very run while it still looked like a success."""
    for slot in range(first_unused_slot, MAX_ADVICE):
        lesson = lesson_store.get_by_key(sql, task_key(run, slot))
        if lesson and lesson.outcome == "success" and lesson.source("task_id") == run.task_id:
            lesson_store.delete(sql, lesson.id)


def _credit(sql: Sql, lesson_ids: list[str], helped: bool) -> dict[str, float]:
    moves = {}
    for lesson_id in lesson_ids:
        if lesson := lesson_store.get_or_heir(sql, lesson_id):
            counter = "helped" if helped else "misled"
            moves[lesson_id] = _adjust(sql, lesson, _STEP[helped], counter, 1)
    return moves


def _adjust(sql: Sql, lesson: Lesson, move: float, counter: str, count: int) -> float:
    before = lesson.confidence
    lesson.confidence = round(min(max(before + move, 0), 1), 4)
    lesson.data[counter] = max(0, lesson.number(counter) + count)
    lesson_store.save(sql, lesson)
    return round(lesson.confidence - before, 4)
