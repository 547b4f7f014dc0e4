"""A lesson's counts and confidence across copies of a memory, kept in its ledger entry.

A count is the sum of two parts. `base` is what the lesson had when a ledger first saw it, and the
highest wins. `added` is the sum of the count events since, each of which is taken once. A merged
lesson keeps its own parts, and its heir shows them, so a merge made twice counts nothing twice.
"""

import json
import uuid
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from claude_flow.memory.changes import ledger
from claude_flow.memory.changes.ledger import Entry, Sighting
from claude_flow.memory.changes.version import Version, after, milliseconds
from claude_flow.memory.lessons.lesson import Lesson, strength
from claude_flow.memory.scrub import digest
from claude_flow.memory.sqlite.connection import Sql

_COUNTERS = ("runs", "helped", "misled")
_BOOKKEEPING = {
    "fixed",
    "key",
    "marks",
    "merged",
    "misled_when_approved",
    "taught_by",
    "updated_at",
    "verbatim",
}
_LARGEST_COUNT = 2**62 - 1


class Standing(NamedTuple):
    """Confidence is bounded, so it cannot be a sum. The last word on the best version wins."""

    life: int = 0
    rank: int = 0
    edited: int = 0
    moment: int = -1
    confidence: float = 0
    last_used: str = ""


def counts_of(lesson: Lesson) -> Counter[str]:
    return +Counter(
        {name: lesson.number(name) for name in _COUNTERS} | {"used": lesson.usage_count}
    )


def in_fixed_form(data: dict[str, Any]) -> dict[str, Any]:
    """Counts last, and none that is zero: copies that agree can differ in both, by their past."""
    rest = {name: value for name, value in data.items() if name not in _COUNTERS}
    return rest | {name: data[name] for name in _COUNTERS if data.get(name, 0) != 0}


def sighting(lesson: Lesson) -> Sighting:
    body = {name: value for name, value in lesson.data.items() if name not in _COUNTERS}
    words = {name: value for name, value in body.items() if name not in _BOOKKEEPING}
    return Sighting(
        strength(lesson.evidence),
        digest(json.dumps(words, sort_keys=True)),
        digest(json.dumps(body, sort_keys=True)),
        milliseconds(lesson.text("updated_at") or lesson.created_at),
        ledger.scope_of(lesson.kind, lesson.text("domain")),
        lesson.text("key") or None,
    )


def standing(entry: Entry) -> Standing:
    return Standing(*entry.data.get("standing", ()))


def first_standing(version: Version, lesson: Lesson) -> Standing:
    life, rank, edited = version[:3]
    used = lesson.last_used or ""
    return Standing(life, rank, edited, milliseconds(used), lesson.confidence, used)


def raise_to(entry: Entry, base: Mapping[str, int], other: Standing) -> bool:
    """Take in another copy's base and standing. Returns whether either was news."""
    known = Counter[str](entry.data.get("base")), standing(entry)
    merged = known[0] | Counter(base), max(known[1], other)
    entry.data |= {"base": dict(merged[0]), "standing": merged[1]}
    return merged != known


def add(entry: Entry, counts: Mapping[str, int], other: Standing) -> None:
    added = Counter[str](entry.data.get("added"))
    added.update(counts)
    entry.data |= {"added": dict(added), "standing": max(standing(entry), other)}


def total(sql: Sql, entry: Entry) -> Counter[str]:
    """The lesson's own counts, and those of every lesson that was merged into it."""
    counts, family, met = Counter[str](), [entry], {entry.key}
    while family:
        member = family.pop()
        counts.update(member.data.get("base"))
        counts.update(member.data.get("added"))
        family += [e for e in ledger.select(sql, "heir = ?", member.key) if e.key not in met]
        met.add(member.key)
    return counts


def show(sql: Sql, entry: Entry, lesson: Lesson) -> None:
    """Give the lesson the counts and the confidence that its entry holds."""
    counts = Counter({name: min(n, _LARGEST_COUNT) for name, n in (+total(sql, entry)).items()})
    lesson.data |= {name: counts[name] for name in _COUNTERS if counts[name] or name in lesson.data}
    now = standing(entry)
    lesson.usage_count, lesson.confidence = counts["used"], now.confidence
    lesson.last_used = now.last_used or None


def record(sql: Sql, lesson: Lesson) -> None:
    """Tell the ledger of a lesson that was written, by us or by any other program."""
    key = ledger.key_of("lesson", lesson.id)
    entry = ledger.get(sql, key) or Entry(key, "lesson")
    is_new = "base" not in entry.data
    changed = ledger.observe(entry, lesson.id, sighting(lesson))
    if changed and entry.seq is None:
        _adopt_merged(sql, lesson, key)
    if is_new:
        base = counts_of(lesson) - total(sql, entry)
        raise_to(entry, base, first_standing(entry.version, lesson))
    if _log_count(sql, entry, lesson) or changed:
        ledger.put(sql, entry)


def _log_count(sql: Sql, entry: Entry, lesson: Lesson) -> bool:
    known, now, old = total(sql, entry), counts_of(lesson), standing(entry)
    counts = {n: now[n] - known[n] for n in {*now, *known} if now[n] != max(0, known[n])}
    values = lesson.confidence, lesson.last_used or ""
    version = max(old[:3], entry.version[:3])
    if not counts and (*version, *values) == (*old[:3], old.confidence, old.last_used):
        return False
    new = Standing(*version, after(old.moment), *values)
    add(entry, counts, new)
    data = {"counts": dict(sorted(counts.items())), "standing": new}
    ledger.put(sql, Entry(uuid.uuid4().hex[:20], "count", entry.key, data=data))
    return True


def _adopt_merged(sql: Sql, lesson: Lesson, key: str) -> None:
    """Name this lesson as the heir of those in its history that have none yet."""
    for merged_id in (str(each.get("id")) for each in lesson.history):
        merged = ledger.get(sql, ledger.key_of("lesson", merged_id))
        if merged is None or merged.heir:
            continue
        is_gone = not sql.value("SELECT 1 FROM patterns WHERE id = ?", merged_id)
        if merged.version.is_retirement or (merged.id and is_gone):
            ledger.advance(merged, merged.version.retired(key))
            ledger.put(sql, merged)
