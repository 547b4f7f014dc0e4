"""Merging duplicates, flagging contradictions and pruning. Only new lessons are examined."""

import time

from claude_flow.memory.lessons import consolidation_store, lesson_store
from claude_flow.memory.lessons.lesson import Lesson, strength
from claude_flow.memory.lessons.likeness import contradict
from claude_flow.memory.lessons.models import Consolidation
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.sqlite.connection import Sql

_PRUNE_BELOW_CONFIDENCE = 0.5
_PRUNE_AFTER_DAYS = 90
_RANK = {"always": 0, "rule": 1}


def consolidate(sql: Sql) -> Consolidation:
    started = time.monotonic()
    new = consolidation_store.survey(sql, lesson_store.get_counter(sql, "consolidated_through"))

    groups = consolidation_store.duplicate_groups(sql, new.docs_with_peers)
    merged = [pair for ids in groups for pair in _merge(sql, ids)]
    pruned = consolidation_store.stale(sql, _PRUNE_BELOW_CONFIDENCE, _PRUNE_AFTER_DAYS)
    for lesson_id in pruned:
        lesson_store.delete(sql, lesson_id)

    LESSONS.catch_up(sql)
    reindexed = consolidation_store.survey(sql, new.last_doc)  # The merges' survivors.
    docs = new.docs_with_peers + reindexed.docs_with_peers
    pairs = consolidation_store.opposing_pairs(sql, docs)
    contradictions = [pair for pair in pairs if _flag(sql, *pair)]

    report = Consolidation(
        items_processed=new.total,
        duplicates_removed=len(merged),
        contradictions_detected=len(contradictions),
        pruned_memories=len(pruned),
        duration=round((time.monotonic() - started) * 1000),
        merged=merged,
        contradictions=contradictions,
        pruned=pruned,
    )
    lesson_store.set_counter(sql, "consolidated_through", reindexed.last_doc)
    consolidation_store.save_report(sql, report)
    return report


def _merge(sql: Sql, ids: list[str]) -> list[tuple[str, str]]:
    """Keep the lesson with the most evidence behind it, and add the others' records to its own."""
    lessons = [lesson for lesson_id in ids if (lesson := lesson_store.get(sql, lesson_id))]
    lessons.sort(
        key=lambda lesson: (
            -strength(lesson.evidence),
            _RANK.get(lesson.tier, 2),
            -_uses(lesson),
            -lesson.confidence,
            lesson.created_at,
        )
    )
    heir, *others = lessons
    history = heir.history
    for other in others:
        entry = {"id": other.id, "title": other.text("title"), "source": other.data.get("source")}
        history += [entry | {"created_at": other.created_at}, *other.history]
        lesson_store.delete(sql, other.id)
    heir.data["merged"] = history
    heir.data["key"] = next(filter(None, (lesson.text("key") for lesson in lessons)), None)
    for counter in ("runs", "helped", "misled"):
        heir.data[counter] = sum(lesson.number(counter) for lesson in lessons)
    heir.data["updated_at"] = max(each.text("updated_at") or each.created_at for each in lessons)
    if rejected := [each for lesson in lessons for each in lesson.strings("rejected")]:
        heir.data["rejected"] = list(dict.fromkeys(rejected))
    heir.usage_count = sum(lesson.usage_count for lesson in lessons)
    heir.last_used = max(lesson.last_used or "" for lesson in lessons) or None
    lesson_store.save(sql, heir)
    return [(other.id, heir.id) for other in others]


def _uses(lesson: Lesson) -> int:
    return lesson.number("helped") + lesson.number("misled")


def _flag(sql: Sql, one_id: str, other_id: str) -> bool:
    one, other = lesson_store.get(sql, one_id), lesson_store.get(sql, other_id)
    real = one is not None and other is not None and contradict(one, other)
    return real and lesson_store.link(sql, one_id, other_id, "contradicts")
