"""Keeping tasks from one template from filling the bank with the same lesson."""

from claude_flow.memory.lessons import lesson_store
from claude_flow.memory.lessons.candidates import Scope
from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.likeness import SAME_TEMPLATE, are_copies, overlap
from claude_flow.memory.lessons.ranking import Search

MOST_COPIES = 5


def make_room(search: Search, new: Lesson) -> None:
    """Drop the least useful of a new lesson's copies, past the few that are kept.

    Their runs stay on record. A lesson with a correction, or that a person judged, is no copy.
    """
    if new.tier not in ("check", "guess") or new.corrections:
        return
    scope = Scope(new.tier, new.text("domain") or None, 0)
    found = sorted(search.nearby(scope, 4 * MOST_COPIES), reverse=True)  # The newest first.
    subjects = {each.id: each.subject_stems for each in found}
    own = subjects.pop(new.id, search.query.words.keys())
    others = [id for id, subject in subjects.items() if overlap(own, subject) >= SAME_TEMPLATE]
    if len(others) < MOST_COPIES:
        return
    alike = filter(None, (lesson_store.get(search.sql, each) for each in others))
    copies = [each for each in alike if not each.corrections and are_copies(new, each)]
    copies.sort(key=lambda each: -each.usefulness)
    for surplus in copies[MOST_COPIES - 1 :]:
        lesson_store.delete(search.sql, surplus.id)
