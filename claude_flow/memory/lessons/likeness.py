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
_RELATED_TASKS, SAME_TEMPLATE, _SAME_CONTENT = 0.3, 0.6, 0.8
_COMPARED_CHARACTERS = 4000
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
    if lesson.kind == "rule":  # A rule is compared with other rules, and by its words alone.
        domain += ["rule", lesson.text("agent")]
    about = lesson.subject if lesson.text("task") else lesson.text("title")
    about = "" if lesson.kind == "rule" else about
    task, content = tokens(about), tokens(lesson.text("content"))
    return Likeness(
        _digest(domain, task, content),
        _digest(domain, [token for token in content if token not in _MOODS]),
        is_negated(lesson.text("content")),
        _digest(
            domain,
            tokens(about and (lesson.text("task") or about)),
            list(map(_numberless, content)),
        ),
    )


def is_negated(words: str) -> bool:
    return sum(token in _NEGATIONS for token in tokens(words)) % 2 == 1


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
    if one.kind == "rule":
        return True
    tasks = (stems(lesson.text("task") or lesson.subject) for lesson in (one, other))
    return overlap(*tasks) >= _RELATED_TASKS


def nearly_same(one: Lesson, other: Lesson, subject_overlap: float) -> bool:
    """Whether showing both would add nothing. Looser than a merge, since nothing is lost."""
    if subject_overlap < SAME_TEMPLATE or one.outcome != other.outcome:
        return False
    ours, theirs = ({*tokens(each.text("content")[:_COMPARED_CHARACTERS])} for each in (one, other))
    # One word in place of another, such as `pnpm` for `npm`, may be the whole point.
    if not (ours <= theirs or theirs <= ours):
        return False
    if one.text("origin") != "run" and not _nested(one.subject, other.subject):
        return False
    decisive = any(token in _NEGATIONS or _numberless(token) != token for token in ours ^ theirs)
    return not decisive and overlap(ours, theirs) >= _SAME_CONTENT


def are_copies(one: Lesson, other: Lesson) -> bool:
    """Whether two runs gave much the same answer to tasks from one template."""
    tasks = stems(one.text("task")), stems(other.text("task"))
    answers = [
        stems(each.text("content")) - task for each, task in zip((one, other), tasks, strict=True)
    ]
    return overlap(*tasks) >= SAME_TEMPLATE and overlap(*answers) >= SAME_TEMPLATE


def wording(words: str) -> str:
    """A digest that is equal for texts which differ only in case, spacing and punctuation."""
    return _digest(tokens(words))


def saying(content: str, domain: str | None, agent: str | None) -> str:
    """The same for one rule in one scope."""
    return _digest([domain or ""], [agent or ""], tokens(content))


def _nested(one: str, other: str) -> bool:
    ours, theirs = stems(one), stems(other)
    return ours <= theirs or theirs <= ours


def _numberless(token: str) -> str:
    return "#" if token in _NUMBERS else _DIGITS.sub("#", token)


def _digest(*groups: list[str]) -> str:
    return digest("\n".join(" ".join(group) for group in groups))


def stems(words: str) -> set[str]:
    return set(map(text.stem, text.keywords(words[:_COMPARED_CHARACTERS])))


def overlap(one: Set[str], other: Set[str]) -> float:
    """The share of all their words that both have."""
    return len(one & other) / len(one | other) if one or other else 1
