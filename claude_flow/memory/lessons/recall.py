"""What a task recalls. Evidence comes before likeness: a person, a check, then the unchecked."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from claude_flow.memory.lessons import account, candidates, lesson_store
from claude_flow.memory.lessons.candidates import Reach, Scope
from claude_flow.memory.lessons.lesson import Lesson, Tier, strength
from claude_flow.memory.lessons.models import Memory
from claude_flow.memory.lessons.ranking import Choice, Search

RULE_BUDGET = 6000
"""Characters for the rules of one prompt that are sent as room allows."""
STANDING_LIMIT = 50_000
"""Characters for those that are in every prompt. Past this, a run is refused."""

_RULE_OVERHEAD, _RULE_SOURCE = 4, 130  # Its bullet, and the task that a note was said of.
_MOST_RULES = 400  # More than can fit.
_RELEVANT_RULES, _RULES_WITHOUT_A_DOMAIN = 30, 10


class Rules(NamedTuple):
    sent: list[Memory]
    standing_size: int = 0


def lessons(
    search: Search, k: int, domain: str | None, min_confidence: float, reach: Reach
) -> list[Memory]:
    in_use = candidates.tiers_in_use(search.sql)

    def best(tier: Tier, most: int, *, loosely: bool = False) -> list[Choice]:
        if most <= 0 or tier not in in_use:
            return []
        scope = Scope(tier, domain, min_confidence, "own" if loosely else reach)
        return search.best(scope, most, loosely=loosely)

    advice, corrected = best("advice", k), best("person", k)
    # However many runs a person has confirmed, the best of their own advice keeps a place.
    # Only their word on this very task comes before it.
    own = [each for each in corrected if each.match.overlap.subject == search.query.words.keys()][
        :1
    ]
    rest = [each for each in advice[1:] + corrected if each not in own]
    chosen = (own + advice[:1] + _by_score(rest))[:k]
    # An answer that a person rejected for a task like this is no example, though it passed a check.
    rejected = {answer for each in corrected for answer in each.lesson.strings("rejected")}

    def is_sound(choice: Choice) -> bool:
        return choice.lesson.tier != "check" or choice.lesson.text("answer") not in rejected

    chosen += filter(is_sound, best("check", k - len(chosen)))
    judged = any(each.lesson.tier != "advice" for each in chosen) or corrected
    guesses = [] if judged else best("guess", k - len(chosen))
    chosen += _by_score(best("proposal", k - len(chosen)) + guesses)[: k - len(chosen)]

    if domain and not guesses:
        # Within a domain, even a distant example shows what form the answers take.
        for tier in ("person", "check"):
            taken = {each.lesson.id for each in chosen}
            spare = filter(is_sound, best(tier, k if len(chosen) < k else 0, loosely=True))
            chosen += [
                each for each in spare if _is_example(each.lesson) and each.lesson.id not in taken
            ]
    return by_evidence(map(search.explain, _by_score(chosen[:k])), k)


def by_evidence(found: Iterable[Memory], k: int) -> list[Memory]:
    """The best `k`, each once. Unchecked runs go if any checked run is among them."""
    ordered = sorted(found, key=lambda each: -strength(each.evidence))
    if any(each.origin == "run" and each.evidence != "unchecked" for each in ordered):
        ordered = [each for each in ordered if each.origin != "run" or each.evidence != "unchecked"]
    first_of_each = {each.id: each for each in reversed(ordered)}
    return [first_of_each[id] for id in dict.fromkeys(each.id for each in ordered)][:k]


def rules(search: Search, domain: str | None, agent: str | None) -> Rules:
    """The always-rules in scope, then a domain's others, then the relevant ones that have none."""
    sql = search.sql
    always = [
        rule
        for each in dict.fromkeys([domain, None])
        for rule in lesson_store.rules(sql, "always", each, agent, -1)
    ]
    others = lesson_store.rules(sql, "rule", domain, agent, _MOST_RULES) if domain else []
    if sum(map(_size, others)) > RULE_BUDGET:
        relevant = _relevant(search, domain, agent, _RELEVANT_RULES)
        others = relevant + sorted(others, key=lambda rule: -rule.usefulness)
    others += _relevant(search, None, agent, _RULES_WITHOUT_A_DOMAIN)
    others.sort(key=lambda rule: -strength(rule.evidence))

    standing = {_wording(rule): rule for rule in reversed(always)}
    sent = standing | _within_budget([each for each in others if _wording(each) not in standing])
    # Oldest first, so that the prompt's start changes little, and a later rule has the last word.
    ordered = sorted(sent.values(), key=lambda rule: (rule.created_at, rule.id))
    return Rules([rule.to_memory() for rule in ordered], sum(map(_size, standing.values())))


def _relevant(search: Search, domain: str | None, agent: str | None, most: int) -> list[Lesson]:
    found = search.best(Scope("rule", domain, 0), most, loosely=domain is not None)
    return [each.lesson for each in found if each.lesson.text("agent") in ("", agent)]


def _within_budget(wanted: Sequence[Lesson]) -> dict[str, Lesson]:
    """By wording, so that a rule which two teammates each taught is sent once."""
    sent, room = dict[str, Lesson](), RULE_BUDGET
    for rule in wanted:
        if _wording(rule) not in sent and _size(rule) <= room:
            sent[_wording(rule)] = rule
            room -= _size(rule)
    return sent


def _wording(rule: Lesson) -> str:
    return rule.text("content")


def _size(rule: Lesson) -> int:
    source = 0 if rule.tier == "always" else min(len(rule.text("task")) + 20, _RULE_SOURCE)
    return len(rule.text("content")) + _RULE_OVERHEAD + source


def _is_example(lesson: Lesson) -> bool:
    return lesson.outcome == "success" and bool(account.parse(lesson.text("content")).accepted)


def _by_score(choices: list[Choice]) -> list[Choice]:
    return sorted(choices, key=lambda each: (-each.score, -each.match.doc))
