"""When two lessons say the same thing, and when they say opposite things."""

import re
from collections.abc import Set
from typing import NamedTuple

from claude_flow.memory import text
from claude_flow.memory.lesson import Lesson
from claude_flow.memory.scrub import digest

# Numbers keep their sign and decimal point, and operators are words: `x < 1.5` is not `x > 15`.
_TOKEN = re.compile(r"-?\d+(?:[.,]\d+)*|\w+|!=|(?<!\w)[!.-]+(?=\w)|[^\w\s.,;:!?'\"`’“”-]")
_CONTRACTION = re.compile(r"\b(?:can|won|(\w+?)n)['’]t\b|\bcannot\b")
_FILLER = frozenset({"an", "the", "please"})
_NEGATIONS = frozenset({"not", "no", "never", "avoid", "without", "dont"})
_MOODS = _NEGATIONS | {"always", "can", "do", "does", "must", "should", "use", "using", "with"}
_NUMBERS = frozenset(
    {"one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"}
)


class Likeness(NamedTuple):
    """Digests that lessons share only within a domain."""

    wording: str
    """Equal when task and content have the same words in the same order."""
    claim: str
    """Equal when the contents differ at most in a negation."""
    negated: bool
    topic: str
    """Equal when the tasks are the same and the contents differ at most in their numbers."""


def likeness(lesson: Lesson) -> Likeness:
    domain = [lesson.text("domain")]
    task, content = _tokens(lesson.text("task") or lesson.subject), _tokens(lesson.text("content"))
    return Likeness(
        _digest(domain, task, content),
        _digest(domain, [token for token in content if token not in _MOODS]),
        sum(token in _NEGATIONS for token in content) % 2 == 1,
        _digest(domain, task, [token for token in content if not _is_number(token)]),
    )


def related(one: Lesson, other: Lesson) -> bool:
    """Whether the two are about the same kind of task."""
    return _overlap(_stems(one.subject), _stems(other.subject)) >= 0.3


def nearly_same(one: Lesson, other: Lesson) -> bool:
    """Whether showing both would add nothing. Looser than a merge, since nothing is lost."""
    if one.outcome != other.outcome or _overlap(_stems(one.subject), _stems(other.subject)) < 0.6:
        return False
    ours, theirs = ({*_tokens(lesson.text("content")[:4000])} for lesson in (one, other))
    decisive = any(token in _NEGATIONS or _is_number(token) for token in ours ^ theirs)
    return not decisive and _overlap(ours, theirs) >= 0.8


def _tokens(words: str) -> list[str]:
    plain = _CONTRACTION.sub(r"\1 not", words.casefold())
    return [token for token in _TOKEN.findall(plain) if token not in _FILLER]


def _is_number(token: str) -> bool:
    return token[-1].isdigit() or token in _NUMBERS


def _digest(*groups: list[str]) -> str:
    return digest("\n".join(" ".join(group) for group in groups))


def _stems(words: str) -> set[str]:
    return set(map(text.stem, text.keywords(words[:2000])))


def _overlap(one: Set[str], other: Set[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1
