"""The report as one page, which loads nothing."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from claude_flow.memory.lessons.models import Memory
from claude_flow.memory.report import answers, charts, phrases
from claude_flow.memory.report.answers import Answer, Table
from claude_flow.memory.report.catalogue import catalogue
from claude_flow.memory.report.cost_charts import cost_charts
from claude_flow.memory.report.markup import paragraph, tag
from claude_flow.memory.report.models import Comparison, Report

_TITLE = "Memory report"
_OPEN_ROWS = 10
_CURVE_KEY = (
    "Checked runs in order. Each point is a group of runs, and the band is its 95% interval."
)
MARK = "<!-- A claude-flow report. Writing another replaces it. -->"


def render(report: Report, records: Sequence[Memory]) -> str:
    """`records` are the rules and lessons to list."""
    style, script = (
        files(__package__).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", _TITLE),
        tag("style", style),
    )
    main = tag(
        "main",
        tag("header", tag("h1", _TITLE), tag("p", answers.scope(report), class_="note")),
        *(_about_runs(report) if report.total.runs else [_no_runs(report)]),
        _section(answers.rules(report)),
        _section(answers.review(report)),
        _section(Answer("Rules and lessons", []), *catalogue(report, records)),
    )
    page = tag("html", head, tag("body", main, tag("script", script)), lang="en")
    return f"<!doctype html>\n{MARK}\n{tostring(page, 'unicode', method='html')}\n"


def _about_runs(report: Report) -> list[Element]:
    return [
        _tiles(report),
        _section(answers.success(report), *_curve(report)),
        _section(answers.cost(report), *cost_charts(report)),
        _section(answers.domains(report), *_closed(answers.periods(report))),
        _section(answers.mistakes(report)),
    ]


def _no_runs(report: Report) -> Element:
    return _section(Answer("No runs", [answers.why_empty(report)]))


def _tiles(report: Report) -> Element:
    success, cost, trend = report.total.success, report.total.cost, report.trend
    share = "None checked" if success.share is None else phrases.percent(success.share)
    priced = f"{cost.known:,} of {phrases.count(report.total.runs, 'run')} priced"
    return tag(
        "dl",
        _tile("Right at first", share, f"{success.right:,} of {success.checked:,} checked"),
        _tile("Trend", answers.TRENDS[trend.direction], _halves(trend), trend.direction),
        _tile("Cost", phrases.dollars(cost.total).capitalize(), priced),
        _tile("To review", f"{report.counts.review:,}", "proposed or in doubt"),
        class_="tiles",
    )


def _halves(trend: Comparison) -> str:
    if trend.direction == "too_few":
        return "keep checking runs"
    before, after = (phrases.percent(half.share or 0) for half in (trend.baseline, trend.subject))
    return f"{before} → {after}, of {trend.subject.checked:,} each"


def _tile(name: str, figure: str, detail: str, mood: str = "") -> Element:
    figure_line = tag("dd", figure, class_=f"figure {mood}".strip())
    return tag("div", tag("dt", name), figure_line, tag("dd", detail, class_="note"))


def _curve(report: Report) -> list[Element]:
    if not report.curve:
        return []
    return [
        tag("figure", charts.learning_curve(report.curve)),
        tag("p", f"{_CURVE_KEY} {answers.CAVEAT}", class_="note"),
        *_closed(answers.curve(report)),
    ]


def _closed(answer: Answer) -> list[Element]:
    if not (answer.table and answer.table.rows):
        return []
    return [tag("details", tag("summary", answer.question), _table(answer.table))]


def _section(answer: Answer, *more: Element) -> Element:
    return tag(
        "section",
        tag("h2", answer.question),
        paragraph(" ".join(answer.sentences)) if answer.sentences else None,
        *(_folded(answer.table) if answer.table and answer.table.rows else []),
        *more,
    )


def _folded(table: Table) -> list[Element]:
    """The first rows, the rest on request, and a count of any that the page does not have."""
    first, rest = table.rows[:_OPEN_ROWS], table.rows[_OPEN_ROWS:]
    parts = [_table(table._replace(rows=first))]
    if rest:
        summary = tag("summary", f"{len(rest):,} more")
        parts.append(tag("details", summary, _table(table._replace(rows=rest))))
    if table.total > len(table.rows):
        shown = f"This page has the first {len(table.rows):,} of {table.total:,}."
        parts.append(tag("p", shown, class_="note"))
    return parts


def _table(table: Table) -> Element:
    def row(cells: Sequence[str]) -> Element:
        return tag("tr", *map(_cell, table.headings, cells))

    headings = tag("tr", *(tag("th", heading, scope="col") for heading in table.headings))
    grid = tag("table", tag("thead", headings), tag("tbody", *map(row, table.rows)))
    return tag("div", grid, class_="table prose" if table.is_prose else "table")


def _cell(heading: str, text: str) -> Element:
    """It carries its heading for a phone, where a row is a card. A line may break before counts."""
    figure, bracket, counts = text.partition(" (")
    aside: list[Element | str] = [" ", tag("span", f"({counts}")] if bracket else []
    return tag("td", tag("span", figure), *aside, data_label=heading)


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"
