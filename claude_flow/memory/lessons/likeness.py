"""When two lessons say the same thing, and when they say opposite things."""

import re
from collections.abc import Set
from typing import NamedTuple

from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.scrub import digest
from claude_flow.memory.search import text

_PLAIN_WORD = re.compile(r"([^\W\d_]+(?:['’-][^\W\d_]+)*)[.,;:!?]*")
_CONTRACTION = re.compile(r"(?:can|won|(\w+)n)'t|cannot")
_DIGITS = re.compile(r"-?\d+(?:[.,]\d+)*")
_FILLER = frozenset({"an", "the", "please"})
_NEGATIONS = frozenset({"not", "no", "never", "avoid", "without", "dont"})
_MOODS = _NEGATIONS | {"always", "can", "do", "does", "must", "should", "use", "using", "with"}
# Shares of words in common.
_RELATED_TASKS, _SAME_SUBJECT, _SAME_CONTENT = 0.3, 0.6, 0.8
_NUMBERS = frozenset(
    {"one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"}
)


class Likeness(NamedTuple):
    """Digests that lessons share only within a domain."""

    wording: str
    """Equal when title, task and content have the same words in the same order."""
    claim: str
    """Equal when the contents differ at most in a negation."""
    negated: bool
    topic: str
    """Equal when the tasks are the same and the contents differ at most in their numbers."""


def likeness(lesson: Lesson) -> Likeness:
    domain = [lesson.text("domain")]
    about = lesson.subject if lesson.text("task") else lesson.text("title")
    task, content = tokens(about), tokens(lesson.text("content"))
    return Likeness(
        _digest(domain, task, content),
        _digest(domain, [token for token in content if token not in _MOODS]),
        sum(token in _NEGATIONS for token in content) % 2 == 1,
        _digest(domain, tokens(lesson.text("task") or about), list(map(_numberless, content))),
    )


def tokens(words: str) -> list[str]:
    """Plain words lose their case and punctuation. Anything else may be code, and is kept as is."""
    found: list[str] = []
    for chunk in words.split():
        if not (plain := _PLAIN_WORD.fullmatch(chunk)):
            found.append(chunk[:-1] if chunk[-1] in ".," and chunk[-2:-1].isalnum() else chunk)
        elif (word := plain[1].casefold().replace("’", "'")) not in _FILLER:
            short = _CONTRACTION.fullmatch(word)
            found += [short[1] or "can", "not"] if short else [word]
    return found


def contradict(one: Lesson, other: Lesson) -> bool:
    """For two lessons with one `claim` or `topic`: whether they disagree about one kind of task."""
    same_words = tokens(one.text("content")) == tokens(other.text("content"))
    if same_words and (one.outcome == "failure") == (other.outcome == "failure"):
        return False
    tasks = (_stems(lesson.text("task") or lesson.subject) for lesson in (one, other))
    return _overlap(*tasks) >= _RELATED_TASKS


def nearly_same(one: Lesson, other: Lesson, *subjects: Set[str]) -> bool:
    """Whether showing both would add nothing. Looser than a merge, since nothing is lost.

    `subjects` are the stems of their subjects, which a search has to hand.
    """
    if _overlap(*subjects) < _SAME_SUBJECT or one.outcome != other.outcome:
        return False
    ours, theirs = ({*tokens(lesson.text("content")[:4000])} for lesson in (one, other))
    decisive = any(token in _NEGATIONS or _numberless(token) != token for token in ours ^ theirs)
    return not decisive and _overlap(ours, theirs) >= _SAME_CONTENT


def _numberless(token: str) -> str:
    return "#" if token in _NUMBERS else _DIGITS.sub("#", token)


def _digest(*groups: list[str]) -> str:
    return digest("\n".join(" ".join(group) for group in groups))


def _stems(words: str) -> set[str]:
    return set(map(text.stem, text.keywords(words[:2000])))


def _overlap(one: Set[str], other: Set[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1
