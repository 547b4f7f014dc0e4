"""Where rules come from. Only a person, or a check's proof on several tasks, puts one in force."""

from collections.abc import Iterable

from claude_flow.memory.changes import ledger
from claude_flow.memory.lessons import account, lesson_store
from claude_flow.memory.lessons.compacting import MAX_ADVICE, task_key
from claude_flow.memory.lessons.lesson import Lesson, strength, timestamp
from claude_flow.memory.lessons.likeness import saying, stems
from claude_flow.memory.lessons.models import Evidence, Learned, Trajectory
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.lessons.teaching import could_be_a_rule
from claude_flow.memory.search import text
from claude_flow.memory.sqlite.connection import Sql

TASKS_TO_PROVE = 2
_CONFIDENCE: dict[Evidence, float] = {"person": 0.9, "check": 0.7, "unchecked": 0.4}
_MOST_SOURCES = 20


def draft(
    content: str,
    origin: str,
    evidence: Evidence,
    domain: str | None,
    *,
    agent: str | None = None,
    always: bool = False,
    run: Trajectory | None = None,
) -> Lesson:
    data: dict[str, object] = {
        "kind": "rule",
        "title": text.headline(content),
        "content": content,
        "domain": domain,
        "agent": agent,
        "always": always,
        "origin": origin,
        "evidence": evidence,
        "verified": evidence != "unchecked",
        "runs": 1,
    }
    if run:
        source = {"task_id": run.task_id}
        data |= {
            "task": run.task,
            "source": source,
            "taught_by": [run.task_id],
            "verbatim": run.verbatim,
        }
    return Lesson(data, _CONFIDENCE[evidence])


def find(sql: Sql, content: str, domain: str | None, agent: str | None = None) -> Lesson | None:
    LESSONS.follow(sql, "lessons")  # It may have been written in this transaction.
    return lesson_store.with_saying(sql, saying(content, domain, agent))


def teach(sql: Sql, new: Lesson) -> Lesson:
    """Store a rule. One that is known already stays one, with the stronger evidence of the two."""
    rule = find(sql, new.text("content"), new.text("domain"), new.text("agent"))
    if rule is None:
        lesson_store.save(sql, new)
        return new
    known_from = rule.strings("taught_by")
    fresh = [each for each in new.strings("taught_by") if each not in known_from]
    rule.data |= {
        "taught_by": (known_from + fresh)[-_MOST_SOURCES:],
        "runs": rule.number("runs") + len(fresh),
    }
    if new.evidence == "person":
        always = new.data["always"] or (rule.tier == "always")
        if rule.tier not in ("always", "rule") or rule.evidence != "person" or not new.text("task"):
            rule.data |= {"origin": new.text("origin"), "taught_by": new.strings("taught_by")}
        rule.data |= {"always": always, "key": None, "content": new.text("content")}
        rule.data["verbatim"] = rule.is_verbatim or new.is_verbatim
        vouch(rule)
    lesson_store.save(sql, rule)
    return rule


def vouch(record: Lesson) -> None:
    """Make a lesson or a rule a person's own, and settle any doubt that there was."""
    record.data.pop("imported", None)
    record.data |= {"evidence": "person", "verified": True, "updated_at": timestamp()}
    record.data["misled_when_approved"] = record.number("misled")
    record.confidence = max(record.confidence, _CONFIDENCE["check"])


def from_note(sql: Sql, run: Trajectory, note: str, *, always: bool = False) -> None:
    teach(sql, draft(note, "feedback", "person", run.domain, always=always, run=run))


def from_check(sql: Sql, run: Trajectory) -> None:
    """Count this task for each piece of feedback that it passed by following."""
    if not (run.verified and run.success):
        return
    for feedback in run.corrections:
        if could_be_a_rule(feedback, run.answer, run.rejected.get(feedback, "")):
            rule = teach(sql, draft(feedback, "check", "unchecked", run.domain, run=run))
            # What the feedback named and the accepted answer has, to know it by in other answers.
            marks = stems(feedback) & stems(run.answer) - stems(run.task)
            rule.data.setdefault("marks", sorted(marks))
            _count_fix(sql, rule, run)
    for lesson in filter(None, (lesson_store.get(sql, used) for used in run.used)):
        for recalled in lesson.corrections.keys() - {*run.corrections}:
            known = find(sql, recalled, run.domain)
            marks = {*known.strings("marks")} if known else set()
            if (
                known
                and marks
                and marks <= stems(run.answer)
                and could_be_a_rule(recalled, run.answer)
            ):
                _count_fix(sql, known, run)


def _count_fix(sql: Sql, rule: Lesson, run: Trajectory) -> None:
    fixed = [*dict.fromkeys([*rule.strings("fixed"), task_key(run)])][-_MOST_SOURCES:]
    rule.data["fixed"] = fixed
    if len(fixed) >= TASKS_TO_PROVE and strength(rule.evidence) < strength("check"):
        rule.data |= {"evidence": "check", "verified": True, "updated_at": timestamp(), "key": None}
        rule.confidence = max(rule.confidence, _CONFIDENCE["check"])
    lesson_store.save(sql, rule)


def from_reflection(sql: Sql, run: Trajectory, learned: Learned) -> None:
    """A model's advice is a proposed rule. Until it is approved, it is recalled as lessons are."""
    if not run.advice:
        return
    drafts = []
    for slot, advice in enumerate(run.advice, 1):
        new = draft(advice.content, "reflection", "unchecked", run.domain, run=run)
        source = {"task_id": run.task_id, "agent_id": run.agent, "outcome": run.outcome.title()}
        new.data |= {"title": advice.title, "source": source, "key": task_key(run, slot)}
        new.confidence = run.confidence
        drafts.append(new)
    retire_advice(sql, run, keep=[each.text("content") for each in drafts])
    for new in drafts:
        rule = teach(sql, new)
        learned.lessons.append(rule.to_memory())
        if rule is new:
            learned.new.append(rule.id)


def retire_advice(sql: Sql, run: Trajectory, keep: Iterable[str] = ()) -> None:
    """Drop what a model concluded from this task alone, now that there is a newer view of it."""
    kept = {saying(content, run.domain, None) for content in keep}
    for slot in range(MAX_ADVICE + 1):
        for advice in lesson_store.with_key(sql, task_key(run, slot)):
            is_unproven = advice.text("origin") == "reflection" and advice.evidence == "unchecked"
            is_kept = saying(advice.text("content"), run.domain, None) in kept
            if is_unproven and advice.number("runs") <= 1 and not is_kept:
                lesson_store.delete(sql, advice.id)


def withdraw(sql: Sql, notes: Iterable[str], task_id: str, *, always_too: bool = True) -> None:
    """Take back what these notes on one run taught. A rule that was taught elsewhere too stays."""
    for note in notes:
        for rule in lesson_store.mentioning(sql, note):
            if rule.kind != "rule" or task_id not in rule.strings("taught_by"):
                continue
            if rule.tier == "always" and not always_too:
                continue
            rule.data["taught_by"] = [each for each in rule.strings("taught_by") if each != task_id]
            if rule.data["taught_by"] or (
                rule.text("origin") != "feedback" and rule.tier != "pending"
            ):
                lesson_store.save(sql, rule)
            else:
                lesson_store.delete(sql, rule.id)
                ledger.forget(sql, "lesson", rule.id)


def strike_from_lessons(sql: Sql, rule: Lesson) -> None:
    """Before a rule is changed or forgotten: its old words must not come back as a correction."""
    words = rule.text("content")
    for lesson in lesson_store.mentioning(sql, words):
        if words in lesson.corrections and lesson.text("domain") == rule.text("domain"):
            corrections = {said: by for said, by in lesson.corrections.items() if said != words}
            content = account.with_corrections(lesson.text("content"), corrections)
            lesson.data |= {
                "corrections": corrections,
                "content": content,
                "updated_at": timestamp(),
            }
            lesson_store.save(sql, lesson)
