"""`claude-flow agent memory report`."""

import shutil
import sys
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

import click

from claude_flow.cli import terminal
from claude_flow.cli.commands import Command, database_option, force_option
from claude_flow.cli.lesson_view import open_bank

if TYPE_CHECKING:
    from claude_flow.memory.lessons.bank import ReasoningBank
    from claude_flow.memory.report.answers import Answer
    from claude_flow.memory.report.models import Report

_MOST_ROWS, _LONGEST_TEXT = 12, 400
_BARS = "▁▂▃▄▅▆▇█"


@click.command(cls=Command)
@click.option("--since", metavar="WHEN", help="A date, a time, or a span such as 12h, 30d or 8w.")
@click.option("--domain", help="Keep to one domain.")
@click.option("--html", metavar="FILE", help="Write a page with charts and a searchable list.")
@force_option
@database_option
def report(
    since: str | None, domain: str | None, html: str | None, force: bool, db: str | None
) -> None:
    """Show whether first attempts are improving, what runs cost, and what needs review."""
    with open_bank(db) as bank:
        made = bank.report(since, domain)
        if html is not None:
            _write_page(bank, made, Path(html), force)
    if terminal.wants_json():
        terminal.report(made.to_dict())
    elif html is not None:
        terminal.say(f"Wrote the report to {html}")
    else:
        _print(made)


def _write_page(bank: "ReasoningBank", made: "Report", path: Path, force: bool) -> None:
    from claude_flow.memory.report import catalogue, page, page_file

    page_file.save(
        page.render(made, catalogue.listed(bank, made.domain)), path, bank.path, force=force
    )


def _print(made: "Report") -> None:
    from claude_flow.memory.report import answers

    terminal.say("📈 Memory Report", answers.scope(made))
    if made.total.runs:
        _print_answer(answers.success(made))
        _print_curve(made)
        for answer in (answers.cost, answers.domains, answers.periods, answers.mistakes):
            _print_answer(answer(made))
    else:
        terminal.say("", answers.why_empty(made))
    _print_answer(answers.rules(made))
    _print_answer(answers.review(made))
    if made.total.success.checked:
        terminal.say("", _wrapped(answers.CAVEAT, ""))


def _print_curve(made: "Report") -> None:
    if len(made.curve) > 1:
        shares = (each.success.share or 0 for each in made.curve)
        bars = "".join(_BARS[round(share * (len(_BARS) - 1))] for share in shares)
        size = round(made.curve[-1].last / len(made.curve))
        terminal.say(f"   {bars}  (oldest first, about {size:,} checked runs a bar)")


def _print_answer(answer: "Answer") -> None:
    terminal.say("", answer.question, *map(_wrapped, answer.sentences))
    if not (table := answer.table) or not (rows := table.rows[:_MOST_ROWS]):
        return
    if table.is_prose:  # In columns it would not fit a terminal.
        for text, *cells in rows:
            facts = map(": ".join, zip(table.headings[1:], cells, strict=True))
            terminal.say(_wrapped(text, "   • "), _wrapped(" · ".join(facts), "     "))
    else:
        terminal.table(None, table.headings, rows)
    if table.total > len(rows):
        terminal.say(f"These are {len(rows)} of {table.total:,}. `--html` and `--json` have more.")


def _wrapped(text: str, lead: str = "   ") -> str:
    """To the terminal's width. In a pipe it stays one line, which can be searched."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    line = terminal.one_line(text, _LONGEST_TEXT)
    return textwrap.fill(
        line, width, break_on_hyphens=False, initial_indent=lead, subsequent_indent=" " * len(lead)
    )
