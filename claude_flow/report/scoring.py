"""An evaluation: the same rows on each arm, compared row by row."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from claude_flow._model import Model
from claude_flow._text import count, dollars, headline
from claude_flow.report import phrases
from claude_flow.report.answers import Answer, Table
from claude_flow.report.models import Rate
from claude_flow.report.rates import CHANCE, holm, paired_interval, rate, sign_test

_MOST_FLIPS, _MOST_CONFUSIONS, _LONGEST_TEXT = 200, 10, 200


class Confusion(Model):
    """A wrong answer, and how many rows got it in place of one label."""

    expected: str
    answer: str
    rows: int


class Arm(Model):
    """One way of running the rows. `accuracy` is over those that got an answer."""

    name: str
    accuracy: Rate
    failures: dict[str, int]
    """The rows that got none, by the kind of error, or as `not_run`."""
    cost: float | None
    tokens: int
    duration: int
    confusions: list[Confusion]


class Flip(Model):
    """A row that was right on one of two arms. `row` counts from 1."""

    row: int
    task: str
    expected: str | None
    before: str
    after: str
    gained: bool


class Difference(Model):
    """An arm against the first, on the rows that both answered."""

    arm: str
    rows: int
    gained: int
    lost: int
    difference: float
    low: float
    high: float
    p_value: float
    beyond_chance: bool
    flips: list[Flip]

    if TYPE_CHECKING:  # `Model` answers to these names at run time.
        pValue = p_value
        beyondChance = beyond_chance


class Evaluation(Model):
    """What `evaluate` found. Each arm after the first has an entry in `differences`."""

    rows: int
    arms: list[Arm]
    differences: list[Difference]


class Row(NamedTuple):
    task: str
    expected: str | None


@dataclass
class Scores:
    """One arm's results as they come."""

    name: str
    answers: dict[int, tuple[bool, str]] = field(default_factory=dict)
    """By row: whether it was right, and how the answer begins."""
    failures: Counter[str] = field(default_factory=Counter)
    cost: float | None = None
    tokens: int = 0
    duration: int = 0


def evaluation(scores: Sequence[Scores], rows: Iterable[Row]) -> Evaluation:
    first, *others = scores
    confused = [Counter[tuple[str, str]]() for _ in scores]
    flips, total = [list[Flip]() for _ in others], 0
    for total, row in enumerate(rows, 1):
        outcomes = [each.answers.get(total - 1) for each in scores]
        expected = row.expected and headline(row.expected, _LONGEST_TEXT)
        for counter, outcome in zip(confused, outcomes, strict=True):
            if expected and outcome and not outcome[0]:
                counter[expected, outcome[1]] += 1
        for found, after in zip(flips, outcomes[1:], strict=True):
            if (
                (before := outcomes[0])
                and after
                and before[0] != after[0]
                and len(found) < _MOST_FLIPS
            ):
                task = headline(row.task, _LONGEST_TEXT)
                found.append(
                    Flip(
                        row=total,
                        task=task,
                        expected=expected,
                        before=before[1],
                        after=after[1],
                        gained=after[0],
                    )
                )
    differences = [_difference(first, *each) for each in zip(others, flips, strict=True)]
    for each, adjusted in zip(differences, holm([d.p_value for d in differences]), strict=True):
        each.p_value, each.beyond_chance = adjusted, adjusted < CHANCE
    arms = [_arm(*each, total) for each in zip(scores, confused, strict=True)]
    return Evaluation(rows=total, arms=arms, differences=differences)


def told(found: Evaluation) -> list[Answer]:
    """For the terminal and the page."""
    headings = "Arm", "Right", "95% interval", "Unanswered", "Cost", "Tokens", "Time a row"
    rows = [
        (
            arm.name,
            phrases.rate(arm.accuracy),
            phrases.interval(arm.accuracy),
            ", ".join(f"{kind} {number:,}" for kind, number in arm.failures.items()) or "0",
            dollars(arm.cost),
            phrases.tokens(arm.tokens),
            f"{arm.duration / max(arm.accuracy.checked, 1) / 1000:.2f} s",
        )
        for arm in found.arms
    ]
    apart = "Rows with no answer count as neither right nor wrong. Run this again to retry them."
    note = [apart] if any(arm.failures for arm in found.arms) else []
    parts = [
        Answer(f"Accuracy on {count(found.rows, 'row')}", note, Table(headings, rows, len(rows)))
    ]
    parts += [_told(each, found.arms[0].name) for each in found.differences]
    mixed = [
        (c.answer, c.expected, f"{c.rows:,}", arm.name)
        for arm in found.arms
        for c in arm.confusions
    ]
    table = Table(
        ("Answer", "Expected", "Rows", "Arm"),
        sorted(mixed, key=lambda row: -int(row[2].replace(",", ""))),
        len(mixed),
        is_prose=True,
    )
    return parts + ([Answer("The most confused labels", [], table)] if mixed else [])


def _told(found: Difference, first: str) -> Answer:
    change, low, high = (f"{100 * each:+.1f}" for each in (found.difference, found.low, found.high))
    verdict = (
        f"{'Better' if found.difference > 0 else 'Worse'}, beyond chance"
        if found.beyond_chance
        else "Chance could explain it"
    )
    sentences = [
        f"{change} points on {count(found.rows, 'row')} (95% interval: {low} to {high}).",
        f"{verdict} (p = {found.p_value:.2g}): it gained {found.gained:,} and lost {found.lost:,}.",
    ]
    rows = [
        (each.task, f"{each.row:,}", "gained" if each.gained else "lost", each.before, each.after)
        for each in found.flips
    ]
    table = Table(
        ("Task", "Row", "Flip", "Before", "After"), rows, found.gained + found.lost, is_prose=True
    )
    return Answer(
        f"{found.arm} against {first}",
        sentences if found.rows else ["No row was answered on both."],
        table,
    )


def _arm(scores: Scores, confused: Counter[tuple[str, str]], rows: int) -> Arm:
    not_run = rows - len(scores.answers) - scores.failures.total()
    return Arm(
        name=scores.name,
        accuracy=rate(sum(right for right, _ in scores.answers.values()), len(scores.answers)),
        failures=dict(scores.failures + Counter(not_run=not_run)),
        cost=scores.cost,
        tokens=scores.tokens,
        duration=scores.duration,
        confusions=[
            Confusion(expected=expected, answer=answer, rows=number)
            for (expected, answer), number in confused.most_common(_MOST_CONFUSIONS)
        ],
    )


def _difference(first: Scores, other: Scores, flips: list[Flip]) -> Difference:
    both = first.answers.keys() & other.answers.keys()
    pairs = Counter((first.answers[row][0], other.answers[row][0]) for row in both)
    gained, lost = pairs[False, True], pairs[True, False]
    low, high = paired_interval(gained, lost, len(both))
    return Difference(
        arm=other.name,
        rows=len(both),
        gained=gained,
        lost=lost,
        difference=(gained - lost) / max(len(both), 1),
        low=low,
        high=high,
        p_value=sign_test(gained, lost),
        beyond_chance=False,
        flips=flips,
    )
