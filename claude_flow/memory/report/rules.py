"""The rules in force, and how runs fared with and without each."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.tables import COLUMNS
from claude_flow.memory.report.figures import success_of
from claude_flow.memory.report.models import RuleRecord
from claude_flow.memory.report.rates import compare, rate
from claude_flow.memory.report.runs import Run
from claude_flow.memory.search.text import headline
from claude_flow.memory.sqlite.connection import Sql

LONGEST_TEXT = 500
_ANY = object()
_CLEAR_FIRST = {"lower": 0, "higher": 1, "unclear": 2, "too_few": 2}


class Rule(NamedTuple):
    id: str
    text: str
    domain: str | None
    agent: str | None
    always: bool
    former_ids: list[str]
    taught_by: list[str]

    @property
    def scope(self) -> tuple[object, object]:
        """The domain and the agent of the runs that could be sent it."""
        return self.domain or (_ANY if self.always else None), self.agent or _ANY


def in_force(sql: Sql, domain: str | None) -> list[Rule]:
    """For one domain, also those that are sent in every domain."""
    rows = sql(
        f"""SELECT {COLUMNS} FROM cf_lessons l CROSS JOIN patterns p ON p.id = l.id
        WHERE l.tier IN ('always', 'rule')
            AND (?1 IS NULL OR l.domain = ?1 OR (l.domain IS NULL AND l.tier = 'always'))
        ORDER BY p.created_at, p.rowid""",
        domain,
    )
    return [
        Rule(
            rule.id,
            headline(rule.text("content"), LONGEST_TEXT),
            rule.text("domain") or None,
            rule.text("agent") or None,
            rule.tier == "always",
            [str(entry.get("id")) for entry in rule.history],
            rule.strings("taught_by"),
        )
        for rule in map(Lesson.from_row, rows)
    ]


def records(rules: Sequence[Rule], runs: Sequence[Run]) -> list[RuleRecord]:
    """Those with a clear difference first, and then the most sent."""
    sent_to = defaultdict[str, list[Run]](list)
    for run in runs:
        for rule_id in run.rules:
            sent_to[rule_id].append(run)
    by_task_id = {run.task_id: run for run in runs}
    verdicts = Counter(
        (scope, run.right)
        for run in runs
        for scope in product((run.domain, _ANY), (run.agent, _ANY))
    )

    def record(rule: Rule) -> RuleRecord:
        scope, sent = rule.scope, sent_to[rule.id]
        domain, agent = scope
        # A rule comes from runs that went wrong, so counting those would flatter every rule.
        teachers = [by_task_id[each] for each in {*rule.taught_by} if each in by_task_id]
        apart = [*sent, *(run for run in teachers if rule.id not in run.rules)]
        taken = Counter(
            run.right
            for run in apart
            if domain in (run.domain, _ANY) and agent in (run.agent, _ANY)
        )
        right, wrong = (verdicts[scope, verdict] - taken[verdict] for verdict in (True, False))
        return RuleRecord(
            id=rule.id,
            text=rule.text,
            domain=rule.domain,
            agent=rule.agent,
            always=rule.always,
            sent=len(sent),
            comparison=compare(rate(right, right + wrong), success_of(sent)),
        )

    return sorted(
        map(record, rules), key=lambda each: (_CLEAR_FIRST[each.comparison.direction], -each.sent)
    )
