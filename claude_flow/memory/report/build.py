"""Making a report from one consistent view of the database."""

from datetime import UTC, datetime
from itertools import islice

from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.report import figures, mistakes, review, rules, runs
from claude_flow.memory.report.models import Counts, Report
from claude_flow.memory.report.periods import by_period
from claude_flow.memory.report.since import start_of
from claude_flow.memory.sqlite.database import Database

_MOST_DOMAINS, _MOST_MISTAKES, _MOST_RULES, _MOST_TO_REVIEW = 50, 50, 500, 100

_RECORD_COUNT = "SELECT count(*) FROM cf_lessons WHERE ?1 IS NULL OR domain = ?1"


def build_report(database: Database, since: object, domain: str | None) -> Report:
    now = datetime.now(UTC).replace(microsecond=0)
    start = start_of(since, now)
    with database.read(LESSONS) as sql:
        in_force = rules.in_force(sql, domain)
        rule_ids = {id: rule.id for rule in in_force for id in (*rule.former_ids, rule.id)}
        recorded = runs.read(sql, start, domain, rule_ids)
        to_review = review.waiting(sql, domain, _MOST_TO_REVIEW)
        review_count, record_count = review.count(sql, domain), sql.value(_RECORD_COUNT, domain)

    domains = figures.by_domain(recorded)
    unit, periods = by_period(recorded)
    repeated, judged = mistakes.repeated(domains), rules.records(in_force, recorded)
    return Report(
        created=now,
        since=start,
        domain=domain,
        total=figures.add_up(recorded),
        trend=figures.trend(domains.values()),
        curve=figures.curve(recorded),
        unit=unit,
        periods=periods,
        domains=[figures.domain(*each) for each in islice(domains.items(), _MOST_DOMAINS)],
        mistakes=repeated[:_MOST_MISTAKES],
        rules=judged[:_MOST_RULES],
        review=to_review,
        counts=Counts(
            domains=len(domains),
            mistakes=len(repeated),
            rules=len(judged),
            unused=sum(not rule.sent for rule in judged),
            review=review_count,
            records=record_count,
            undated=sum(not run.at for run in recorded),
        ),
    )
