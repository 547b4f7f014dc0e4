"""The lessons and rules that wait for a person, whenever they were written."""

from claude_flow.memory.lessons.lesson import Lesson
from claude_flow.memory.lessons.tables import COLUMNS
from claude_flow.memory.report.models import ReviewItem
from claude_flow.memory.report.rules import LONGEST_TEXT
from claude_flow.memory.search.text import headline
from claude_flow.memory.sqlite.connection import Sql

_WAITING = """(?1 IS NULL OR l.domain = ?1) AND (l.review IS NOT NULL OR l.id IN (
    SELECT src_id FROM pattern_links WHERE relation = 'contradicts'
    UNION SELECT dst_id FROM pattern_links WHERE relation = 'contradicts'))"""


def count(sql: Sql, domain: str | None) -> int:
    return int(sql.value(f"SELECT count(*) FROM cf_lessons l WHERE {_WAITING}", domain))


def waiting(sql: Sql, domain: str | None, limit: int) -> list[ReviewItem]:
    """What prompts already contain comes before what is only proposed."""
    rows = sql(
        f"""SELECT {COLUMNS} FROM cf_lessons l CROSS JOIN patterns p ON p.id = l.id WHERE {_WAITING}
        ORDER BY l.review IS 'proposed', l.review IS NULL, p.usage_count DESC, l.doc DESC
        LIMIT ?2""",
        domain,
        limit,
    )
    return [
        ReviewItem(
            id=record.id,
            kind=record.kind,
            text=headline(record.text("content"), LONGEST_TEXT),
            domain=record.text("domain") or None,
            reason=record.review or "disputed",
        )
        for record in map(Lesson.from_row, rows)
    ]
