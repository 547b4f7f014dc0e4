"""What a run teaches. Weaker evidence never overwrites stronger."""

from dataclasses import replace

from claude_flow.memory.changes import ledger
from claude_flow.memory.lessons import (
    account,
    credit,
    lesson_store,
    rules,
    trajectory_store,
)
from claude_flow.memory.lessons.compacting import MAX_CORRECTIONS, task_key
from claude_flow.memory.lessons.lesson import Lesson, strength, timestamp
from claude_flow.memory.lessons.likeness import wording
from claude_flow.memory.lessons.models import Learned, Trajectory
from claude_flow.memory.search import text
from claude_flow.memory.sqlite.connection import Sql

_MOST_REJECTIONS_KEPT = 20


def learn(sql: Sql, run: Trajectory) -> Learned:
    """Record a compact run."""
    for used in run.used:
        lesson_store.mark_used(sql, used)
    learned = Learned()
    # A model's advice takes the place of an excerpt of its answer, but not of a checked one.
    if run.teaches and (run.verified or not run.advice):
        _write_lesson(sql, run, learned, is_new_run=True)
    if run.teaches and not _was_overruled(run, learned):
        rules.from_reflection(sql, run, learned)
        rules.from_check(sql, run)
    _close(sql, run, learned)
    return learned


def correct(
    sql: Sql, run: Trajectory, success: bool, note: str, right_answer: str | None, *, always: bool
) -> Learned:
    """Give a recorded run a person's verdict. Saying it twice counts once."""
    credit.undo(sql, run)
    takes_back = run.by_person and success and not run.success
    if takes_back:
        rules.withdraw(sql, run.notes, run.task_id)
    if success != run.success or note:
        rules.retire_advice(sql, run)
    run = _with_verdict(run, success, note, right_answer)

    learned = Learned()
    exists = lesson_store.with_key(sql, task_key(run))
    # A bare verdict does not bring back a lesson that was forgotten.
    wanted = note or right_answer or exists or not ledger.was_forgotten(sql, task_key(run))
    if run.teaches and wanted:
        _write_lesson(sql, run, learned, is_new_run=False)
    if note:
        rules.from_note(sql, run, note, always=always)
    _close(sql, run, learned)
    return learned


def suggest(sql: Sql, run: Trajectory, success: bool, note: str) -> Learned:
    """Take a model's verdict on a recorded run. It can change only what nobody has checked."""
    learned = Learned()
    if note:
        rules.teach(sql, rules.draft(note, "proposal", "unchecked", run.domain, run=run))
    if run.verified:
        learned.lessons = [each.to_memory() for each in lesson_store.with_key(sql, task_key(run))]
        return learned
    verdict = {"success": success, "error_kind": None, "corrections": [note] if note else []}
    run = run.model_copy(update=verdict)
    if run.teaches and (note or lesson_store.with_key(sql, task_key(run))):
        _write_lesson(sql, run, learned, is_new_run=False)
    trajectory_store.save(sql, run)
    return learned


def draft(run: Trajectory) -> Lesson:
    """The lesson that a compact run would leave in an empty bank."""
    worked, answer = run.success or bool(run.right_answer), run.right_answer or run.answer
    verb = "Worked" if worked else "Went wrong"
    data = {
        "title": text.headline(run.task),
        "description": f"{verb} for: {text.headline(run.task, 200)}",
        "content": (
            account.of_success(answer, run.corrections)
            if worked
            else account.of_failure(answer, run.corrections, run.error)
        ),
        "task": run.task,
        "domain": run.domain,
        "source": {
            "task_id": run.task_id,
            "agent_id": run.agent,
            "outcome": "Success" if worked else "Failure",
        },
        "origin": "run",
        "key": task_key(run),
        "verified": run.verified,
        "evidence": run.evidence,
        "answer": wording(answer),
        "corrections": dict.fromkeys(run.corrections, run.task_id),
        "runs": 1,
        "verbatim": run.verbatim,
    }
    return Lesson(data, run.model_copy(update={"success": worked}).confidence)


def _with_verdict(
    run: Trajectory, success: bool, note: str, right_answer: str | None
) -> Trajectory:
    keeps_corrections = run.success or not success
    notes = [*dict.fromkeys([*(run.notes if keeps_corrections else []), *filter(None, [note])])]
    corrections = [*dict.fromkeys([*(run.corrections if keeps_corrections else []), *notes])]
    right_answer = right_answer or (None if success else run.right_answer)
    at_once = success and set(corrections) <= set(notes)
    truth = {
        "success": success,
        "verified": True,
        "by_person": True,
        "right_answer": right_answer,
        "teaches": run.teaches
        or run.awaits_verdict
        or bool(note or right_answer)
        or _was_only_an_outage(run),
        "credit": at_once if run.teaches or run.answer else None,
        "first_attempt_right": at_once,
        "notes": notes,
        "corrections": corrections[-MAX_CORRECTIONS:],
        "advice": [],
    }
    return run.model_copy(update=truth)


def _was_only_an_outage(run: Trajectory) -> bool:
    return run.error_kind == "verification" and not run.verified and bool(run.answer)


def _write_lesson(sql: Sql, run: Trajectory, learned: Learned, *, is_new_run: bool) -> None:
    new = draft(run)
    siblings = lesson_store.with_key(sql, task_key(run))
    old = _to_revise([each for each in siblings if each.kind == "lesson"], new, run)
    lesson = _revise(old, new, run, is_new_run) if old else new
    if run.by_person:
        # Kept apart from the content, so that it outlasts a later answer.
        verdict = [] if run.success else [wording(run.answer)]
        earlier = [each for each in lesson.strings("rejected") if each != wording(run.answer)]
        lesson.data["rejected"] = (earlier + verdict)[-_MOST_REJECTIONS_KEPT:]
    lesson_store.save(sql, lesson)
    learned.lessons.append(lesson.to_memory())
    if not old:
        learned.new.append(lesson.id)


def _to_revise(siblings: list[Lesson], new: Lesson, run: Trajectory) -> Lesson | None:
    """The task's lesson that this run speaks to. None if it is to have one of its own."""
    if not run.by_person:
        rejecting = [each for each in siblings if new.text("answer") in each.strings("rejected")]
        if rejecting:
            return rejecting[0]
        if run.verified and run.success:  # A new answer stands beside what a person warned of.
            siblings = [s for s in siblings if s.evidence != "person" or s.outcome == "success"]
    return min(siblings, key=lambda each: each.source("task_id") != run.task_id, default=None)


def _revise(old: Lesson, new: Lesson, run: Trajectory, is_new_run: bool) -> Lesson:
    lesson = replace(old, data=old.data | {"runs": old.number("runs") + is_new_run})
    worked = old.outcome == "success"
    # One empty reply does not erase an answer.
    only_missed = worked and not run.success and run.error_kind and not run.verified
    was_rejected = not run.by_person and new.text("answer") in old.strings("rejected")
    if strength(run.evidence) < strength(old.evidence) or only_missed or was_rejected:
        return lesson

    # Corrections outlast their run: a task may pass at once only because they were recalled.
    earlier = old.corrections if old.evidence != "unchecked" else {}
    kept = {said: by for said, by in earlier.items() if is_new_run or by != run.task_id}
    corrections = dict([*(kept | new.corrections).items()][-MAX_CORRECTIONS:])
    lesson.data |= {"updated_at": timestamp(), "corrections": corrections}
    is_another_answer = old.source("task_id") != run.task_id and not _same_answer(old, run)
    if worked and old.evidence != "unchecked" and new.outcome == "failure" and is_another_answer:
        # A verdict on one answer leaves another, accepted one standing.
        lesson.data["content"] = account.with_corrections(old.text("content"), corrections)
        lesson.data["verbatim"] = run.verbatim or old.is_verbatim
        return lesson

    content = new.text("content")
    if corrections != new.corrections:
        content = account.with_corrections(content, corrections)
    lesson.data.pop("imported", None)
    lesson.data |= new.data | {
        "runs": lesson.data["runs"],
        "corrections": corrections,
        "content": content,
        "verbatim": new.data["verbatim"] or (bool(kept) and old.is_verbatim),
    }
    if old.outcome != new.outcome:
        lesson.confidence = new.confidence
    elif run.by_person or (run.verified and content != old.text("content")):
        lesson.confidence = max(old.confidence, new.confidence)
    return lesson


def _same_answer(lesson: Lesson, run: Trajectory) -> bool:
    accepted = lesson.text("answer") or wording(account.parse(lesson.text("content")).accepted)
    return accepted == wording(run.answer)


def _was_overruled(run: Trajectory, learned: Learned) -> bool:
    """Whether a person's verdict on this task stood against what the check said."""
    return run.verified and any(each.task_id != run.task_id for each in learned.lessons)


def _close(sql: Sql, run: Trajectory, learned: Learned) -> None:
    # The task's own lesson carries this run's verdict already, unless it has simply worked again.
    own = {each.id for each in learned.lessons if not run.success or each.id in learned.new}
    changes = credit.give(sql, run, [used for used in run.used if used not in own])
    trajectory_store.save(sql, run.model_copy(update={"confidence_changes": changes}))
