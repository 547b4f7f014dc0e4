"""What a task recalls. Evidence comes before likeness: a person, a check, then the unchecked."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from claude_flow.memory.lessons import account, candidates, lesson_store
from claude_flow.memory.lessons.candidates import Scope
from claude_flow.memory.lessons.lesson import Lesson, Tier, strength
from claude_flow.memory.lessons.models import Memory
from claude_flow.memory.lessons.ranking import Choice, Search

RULE_BUDGET = 6000
"""Characters for all the rules of one prompt."""

_RULE_OVERHEAD, _RULE_SOURCE = 4, 130  # Its bullet, and the task that a note was said of.
_MOST_RULES = 400  # More than can fit.
_RELEVANT_RULES, _RULES_WITHOUT_A_DOMAIN = 30, 10


class Rules(NamedTuple):
    sent: list[Memory]
    always_left_out: int = 0


def lessons(search: Search, k: int, domain: str | None, min_confidence: float) -> list[Memory]:
    in_use = candidates.tiers_in_use(search.sql)

    def best(tier: Tier, most: int, *, loosely: bool = False) -> list[Choice]:
        if most <= 0 or tier not in in_use:
            return []
        scope = Scope(tier, domain, min_confidence, any_domain=domain is None)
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
    """The always-rules in scope, then a domain's others, or with no domain the relevant ones."""
    sql = search.sql
    always = [
        rule
        for each in dict.fromkeys([domain, None])
        for rule in lesson_store.rules(sql, "always", each, agent, _MOST_RULES)
    ]
    others = lesson_store.rules(sql, "rule", domain, agent, _MOST_RULES) if domain else []
    if not domain or sum(map(_size, always + others)) > RULE_BUDGET:
        most = _RELEVANT_RULES if domain else _RULES_WITHOUT_A_DOMAIN
        found = search.best(Scope("rule", domain, 0), most, loosely=domain is not None)
        relevant = [each.lesson for each in found if each.lesson.text("agent") in ("", agent)]
        others = relevant + sorted(others, key=lambda rule: -rule.usefulness)
        others.sort(key=lambda rule: -strength(rule.evidence))

    sent = _within_budget(always + others)
    left_out = sum(_wording(rule) not in sent for rule in always)
    # Oldest first, so that the prompt's start changes little, and a later rule has the last word.
    ordered = sorted(sent.values(), key=lambda rule: rule.created_at, reverse=True)[::-1]
    return Rules([rule.to_memory() for rule in ordered], left_out)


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
