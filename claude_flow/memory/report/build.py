"""Making a report from one consistent view of the database."""

from datetime import UTC, datetime
from itertools import islice

from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.report import figures, mistakes, review, rules, runs
from claude_flow.memory.report.models import Counts, Report
from claude_flow.memory.report.periods import by_period
from claude_flow.memory.report.since import start_of
from claude_flow.memory.sqlite.database import Database

MOST_DOMAINS, MOST_MISTAKES, MOST_RULES, MOST_TO_REVIEW = 50, 50, 500, 100

_LESSON_COUNT = """SELECT count(*) FROM cf_lessons
    WHERE kind = 'lesson' AND (?1 IS NULL OR domain = ?1)"""


def build_report(database: Database, since: object, domain: str | None) -> Report:
    now = datetime.now(UTC).replace(microsecond=0)
    start = start_of(since, now)
    with database.read(LESSONS) as sql:
        in_force = rules.in_force(sql, domain)
        rule_ids = {id: rule.id for rule in in_force for id in (*rule.former_ids, rule.id)}
        recorded = runs.read(sql, start, domain, rule_ids)
        to_review = review.waiting(sql, domain, MOST_TO_REVIEW)
        review_count, lesson_count = review.count(sql, domain), sql.value(_LESSON_COUNT, domain)

    domains = figures.by_domain(recorded)
    unit, periods = by_period(recorded)
    repeated, records = mistakes.repeated(domains), rules.records(in_force, recorded)
    return Report(
        created=now,
        since=start,
        domain=domain,
        total=figures.add_up(recorded),
        trend=figures.trend(domains.values()),
        curve=figures.curve(recorded),
        unit=unit,
        periods=periods,
        domains=[figures.domain(*each) for each in islice(domains.items(), MOST_DOMAINS)],
        mistakes=repeated[:MOST_MISTAKES],
        rules=records[:MOST_RULES],
        review=to_review,
        counts=Counts(
            domains=len(domains),
            mistakes=len(repeated),
            rules=len(records),
            unused=sum(not record.sent for record in records),
            review=review_count,
            lessons=lesson_count,
            undated=sum(not run.at for run in recorded),
        ),
    )
