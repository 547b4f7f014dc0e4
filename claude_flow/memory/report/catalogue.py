"""The page's searchable list of rules and lessons."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

from claude_flow.memory.lessons.bank import ReasoningBank
from claude_flow.memory.lessons.models import Memory
from claude_flow.memory.report.markup import paragraph, tag
from claude_flow.memory.report.models import Report
from claude_flow.memory.search.text import clip, headline

_MOST_RULES, _MOST_LESSONS = 500, 2000
_LONGEST_TITLE, _LONGEST_CONTENT = 200, 500
_EVIDENCE = {"person": "from a person", "check": "checked", "unchecked": "unchecked"}


def listed(bank: ReasoningBank, domain: str | None) -> list[Memory]:
    """The most used rules, in force or proposed, and then the most used lessons."""
    return [
        *bank.list("usage", _MOST_RULES, domain, kind="rule"),
        *bank.list("usage", _MOST_LESSONS, domain, kind="lesson"),
    ]


def catalogue(report: Report, records: Sequence[Memory]) -> list[Element]:
    if not records:
        return [tag("p", "There are no rules or lessons yet.")]
    # The script shows the search, which would do nothing without it.
    search = tag(
        "div",
        tag("input", type="search", placeholder="Search", aria_label="Search rules and lessons"),
        tag("p", role="status", class_="note"),
        id="search",
        hidden="",
    )
    return [
        *_left_out(report, records),
        search,
        tag("ul", *map(_entry, records), id="records"),
        tag("button", "Show more", type="button", id="more", hidden=""),
    ]


def _left_out(report: Report, records: Sequence[Memory]) -> list[Element]:
    if len(records) >= (total := report.counts.records):
        return []
    shown = f"This list has {len(records):,} of {total:,} rules and lessons, chosen by use."
    return [paragraph(f"{shown} `agent memory search` and `list` reach the rest.")]


def _entry(record: Memory) -> Element:
    facts = [
        record.domain and headline(record.domain),
        _EVIDENCE[record.evidence],
        record.review,
        f"used {record.usage_count:,}, helped {record.helped:,}, misled {record.misled:,}",
        headline(record.id),
    ]
    about = headline(record.task or record.title, _LONGEST_TITLE)
    return tag(
        "li",
        tag("h3", about, dir="auto") if record.kind == "lesson" else None,
        tag("p", clip(record.content, _LONGEST_CONTENT), dir="auto", class_="stored"),
        tag("p", tag("b", record.kind.title()), *(f" · {f}" for f in facts if f), class_="note"),
    )
