"""What a run teaches: the lesson it leaves, and the credit it gives to the lessons it used."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from claude_flow.memory.lessons import lesson_store, trajectory_store
from claude_flow.memory.lessons.lesson import Lesson, timestamp
from claude_flow.memory.lessons.likeness import tokens
from claude_flow.memory.lessons.models import Advice, Learned, Trajectory
from claude_flow.memory.scrub import digest, scrub, scrub_name
from claude_flow.memory.search import text
from claude_flow.memory.sqlite.connection import Sql

MAX_ADVICE = 3
_STEP = {True: 0.05, False: -0.1}  # From 0.7, the third time that it misleads takes it below 0.5.
_TASK_LIMIT, _ANSWER_LIMIT, _ERROR_LIMIT = 2000, 4000, 1000
_SCRUB_MARGIN = 32_000  # Longer than any secret, so that no cut falls inside the part we keep.


def compact(run: Trajectory, *, scrubbing: bool) -> Trajectory:
    """The run as it may be stored: scrubbed, and cut to a few kilobytes."""
    name = scrub_name if scrubbing else str
    short = partial(excerpt, scrubbing=scrubbing)
    task = compact_task(run.task, scrubbing=scrubbing)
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
            "task": task,
            # Two tasks may differ only in what was scrubbed. Sixteen bits are too few to reveal it.
            "variant": "" if task == run.task.strip() else digest(run.task)[:4],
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
    return digest(" ".join([run.domain or "", str(slot), run.variant, *tokens(run.task)]))


def drafts(run: Trajectory) -> list[Lesson]:
    """The lessons that a compact run would leave in an empty bank."""
    if not run.teaches:
        return []
    advice = run.advice or [
        Advice(title=text.headline(run.task), content=_account(run, run.corrections))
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
                "corrections": dict.fromkeys(run.corrections, run.task_id),
                "runs": 1,
                "verbatim": run.verbatim,
            },
            run.confidence,
        )
        for slot, item in enumerate(advice)
    ]


def _account(run: Trajectory, corrections: Iterable[str]) -> str:
    correction = "\n".join(corrections)
    if run.success:
        answer = text.clip(run.answer, 1200) or "The task succeeded."
        lead = f"Correction: {text.clip(correction, 800)}\nAccepted answer: " if correction else ""
        return lead + answer
    cause = text.clip(correction or run.error or "The answer was judged wrong.", 800)
    tried = f"\nRejected answer: {text.clip(run.answer, 300)}" if run.answer else ""
    return f"What went wrong: {cause}{tried}"


def learn(sql: Sql, run: Trajectory) -> Learned:
    """Record a compact run."""
    for used in run.used:
        lesson_store.mark_used(sql, used)
    return _record(sql, run, drafts(run), new_runs=1)


def correct(sql: Sql, run: Trajectory, success: bool, note: str) -> Learned:
    """Give a recorded run its true verdict. Saying it twice counts once."""
    for lesson_id, move in run.confidence_changes.items():
        if lesson := lesson_store.get_or_heir(sql, lesson_id):
            _adjust(sql, lesson, -move, "helped" if run.credit else "misled", -1)
    changed = success != run.success
    corrections = [] if changed and success else run.corrections
    truth: dict[str, object] = {
        "success": success,
        "verified": True,
        "teaches": run.teaches or bool(note),
        "credit": success if run.teaches or run.answer else None,
        "confidence_changes": {},
        "corrections": [*dict.fromkeys([*corrections, note] if note else corrections)][-3:],
        "advice": [] if changed or note else run.advice,
    }
    run = run.model_copy(update=truth)
    # A bare verdict does not bring back a lesson that was forgotten.
    wanted = [d for d in drafts(run) if note or _earlier(sql, d.text("key"), run)]
    return _record(sql, run, wanted, new_runs=0)


def _record(sql: Sql, run: Trajectory, wanted: list[Lesson], new_runs: int) -> Learned:
    learned, rewritten = Learned(), set()
    for draft in wanted:
        old = _earlier(sql, draft.text("key"), run)
        lesson = _revise(old, draft, run, new_runs) if old else draft
        lesson_store.save(sql, lesson)
        learned.lessons.append(lesson.to_memory())
        if not old:
            learned.new.append(lesson.id)
        if not (old and old.outcome == lesson.outcome == "success"):
            rewritten.add(lesson.id)  # It carries this run's verdict already.
    if wanted and not run.success:
        _retire_advice(sql, run, len(wanted))
    if run.credit is not None:
        run.confidence_changes = _credit(
            sql, [used for used in run.used if used not in rewritten], run.credit
        )
    trajectory_store.save(sql, run)
    return learned


def _earlier(sql: Sql, key: str, run: Trajectory) -> Lesson | None:
    """The lesson for a task. After an import there may be several: this run's own comes first."""
    lessons = lesson_store.with_key(sql, key)
    return min(lessons, key=lambda each: each.source("task_id") != run.task_id, default=None)


def _revise(old: Lesson, draft: Lesson, run: Trajectory, new_runs: int) -> Lesson:
    """A newer run replaces what an older one said, unless it is weaker evidence."""
    lesson = replace(old, data=old.data | {"runs": old.number("runs") + new_runs})
    checked, worked = old.data.get("verified") is True, old.outcome == "success"
    if not run.verified and (checked or (worked and run.error_kind)):
        return lesson

    # Corrections outlast their run: a task may pass at once only because they were recalled.
    earlier = old.corrections if checked else {}
    kept = {said: by for said, by in earlier.items() if new_runs or by != run.task_id}
    corrections = dict([*(kept | draft.corrections).items()][-3:])
    lesson.data["updated_at"] = timestamp()
    if not new_runs and checked and worked and old.source("task_id") != run.task_id:
        # Feedback on one run leaves another's accepted answer standing.
        fresh = [f"Correction: {said}" for said in run.corrections if said not in earlier]
        content = "\n".join([*fresh, old.text("content")])
        lesson.data |= {"corrections": corrections, "content": text.clip(content, 3000)}
        return lesson

    lesson.data |= draft.data | {"runs": lesson.data["runs"], "corrections": corrections}
    if not run.advice:
        lesson.data["content"] = _account(run, corrections)
    if old.outcome != draft.outcome:
        lesson.confidence = draft.confidence
    elif run.verified and lesson.text("content") != old.text("content"):
        lesson.confidence = max(old.confidence, draft.confidence)
    return lesson


def _retire_advice(sql: Sql, run: Trajectory, first_unused_slot: int) -> None:
    """Drop what a model concluded from this very run while it still looked like a success."""
    for slot in range(first_unused_slot, MAX_ADVICE):
        lesson = _earlier(sql, task_key(run, slot), run)
        if lesson and lesson.outcome == "success" and lesson.source("task_id") == run.task_id:
            lesson_store.delete(sql, lesson.id)


def _credit(sql: Sql, lesson_ids: list[str], helped: bool) -> dict[str, float]:
    moves = {}
    for lesson_id in lesson_ids:
        if lesson := lesson_store.get_or_heir(sql, lesson_id):
            # A warning starts on the threshold of recall, and gets three chances all the same.
            spared = not helped and lesson.outcome == "failure" and lesson.number("misled") < 2
            counter = "helped" if helped else "misled"
            moves[lesson_id] = _adjust(sql, lesson, 0 if spared else _STEP[helped], counter, 1)
    return moves


def _adjust(sql: Sql, lesson: Lesson, move: float, counter: str, count: int) -> float:
    before = lesson.confidence
    lesson.confidence = round(min(max(before + move, 0), 1), 4)
    lesson.data[counter] = max(0, lesson.number(counter) + count)
    lesson_store.save(sql, lesson)
    return round(lesson.confidence - before, 4)
