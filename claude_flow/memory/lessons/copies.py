"""Keeping tasks from one template from filling the bank with the same lesson."""

from claude_flow.memory.lessons import lesson_store
from claude_flow.memory.lessons.candidates import Scope
from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.likeness import are_copies
from claude_flow.memory.lessons.ranking import Search

MOST_COPIES = 5


def make_room(search: Search, new: Lesson) -> None:
    """Drop the least useful of a new lesson's copies, past the few that are kept.

    Their runs stay on record. A lesson with a correction, or that a person judged, is no copy.
    """
    if new.tier not in ("check", "guess") or new.corrections:
        return
    scope = Scope(new.tier, new.text("domain") or None, 0)
    alike = search.best(scope, 2 * MOST_COPIES, loosely=True)
    copies = [
        each
        for each in alike
        if each.lesson.id != new.id and not each.lesson.corrections and are_copies(new, each.lesson)
    ]
    copies.sort(key=lambda each: (each.lesson.usefulness, each.match.doc), reverse=True)
    for surplus in copies[MOST_COPIES - 1 :]:
        lesson_store.delete(search.sql, surplus.lesson.id)
