"""The commands of `claude-flow agent memory` by which a person teaches and corrects."""

from typing import Any

import click

from claude_flow.cli import terminal
from claude_flow.cli.commands import (
    Command,
    WritingCommand,
    database_option,
    scrub_option,
    text_or_stdin,
)
from claude_flow.cli.lesson_view import open_bank, summary
from claude_flow.errors import ClaudeFlowError, InvalidInputError

EVIDENCE = click.Choice(["person", "check", "unchecked"])


@click.command(cls=WritingCommand)
@click.argument("task")
@click.argument("content")
@click.option("--title")
@click.option("--domain")
@click.option("--confidence", type=float, default=0.7)
@scrub_option
@database_option
def add(task: str, content: str, db: str | None, **options: Any) -> None:
    """Teach a lesson: CONTENT is the advice for tasks like TASK. - reads stdin."""
    lesson_id = open_bank(db).add(task, text_or_stdin(content), **options)
    terminal.report({"id": lesson_id}, f"📚 Added lesson {lesson_id}")


@click.command(cls=WritingCommand)
@click.argument("id")
@database_option
def forget(id: str, db: str | None) -> None:
    """Delete one lesson or rule."""
    if not open_bank(db).forget(id):
        raise ClaudeFlowError(f"There is no lesson {id!r}.")
    terminal.report({"id": id, "forgotten": True}, f"Forgot {id}")


@click.command(cls=WritingCommand)
@click.argument("task_id")
@click.option("--success/--failure", default=None, help="How the run really turned out.")
@click.option("--note", help="What to do next time. It becomes a rule of the run's domain.")
@click.option("--answer", help="The right answer, as an example for similar tasks. - reads stdin.")
@click.option("--always", is_flag=True, help="Put the note in every prompt in that scope.")
@scrub_option
@database_option
def feedback(
    task_id: str,
    success: bool | None,
    note: str | None,
    answer: str | None,
    always: bool,
    scrub: bool | None,
    db: str | None,
) -> None:
    """Correct the verdict on an earlier run."""
    if success is None:
        raise InvalidInputError("Pass --success or --failure.")
    lessons = open_bank(db).feedback(
        task_id, success, note, answer=answer and text_or_stdin(answer), always=always, scrub=scrub
    )
    terminal.report(
        [lesson.to_dict() for lesson in lessons],
        f"Recorded {task_id} as a {'success' if success else 'failure'}.",
        *(f"📚 {summary(lesson)}" for lesson in lessons),
        *(["📏 The note is now a rule: see `agent memory list --kind rule`."] if note else []),
    )


@click.command(cls=WritingCommand)
@click.argument("text")
@click.option("--domain", help="Keep it to runs in this domain.")
@click.option("--agent", help="Keep it to this agent's runs.")
@scrub_option
@database_option
def rule(text: str, db: str | None, **options: Any) -> None:
    """Add an instruction to every prompt in a scope. - reads stdin."""
    rule_id = open_bank(db).add_rule(text_or_stdin(text), **options)
    terminal.report({"id": rule_id}, f"📏 Added rule {rule_id}")


@click.command(cls=WritingCommand)
@click.argument("id")
@click.option("--content", help="The advice, the right answer or the rule. - reads stdin.")
@click.option("--title")
@click.option("--task")
@click.option("--domain")
@click.option("--confidence", type=float)
@click.option("--always/--not-always", default=None, help="Whether a rule is in every prompt.")
@scrub_option
@database_option
def edit(id: str, content: str | None, scrub: bool | None, db: str | None, **changes: Any) -> None:
    """Change a lesson or a rule, which then counts as yours."""
    if content is None and all(value is None for value in changes.values()):
        raise InvalidInputError("Pass what to change, such as --content.")
    changed = open_bank(db).update(id, content and text_or_stdin(content), scrub=scrub, **changes)
    terminal.report(changed.to_dict(), f"Changed: {summary(changed)}")


@click.command(cls=WritingCommand)
@click.argument("id")
@database_option
def approve(id: str, db: str | None) -> None:
    """Vouch for a lesson or a rule. A proposed rule comes into force."""
    approved = open_bank(db).approve(id)
    terminal.report(approved.to_dict(), f"Approved: {summary(approved)}")


@click.command(cls=Command)
@click.option("--limit", type=int, default=10)
@click.option("--domain")
@click.option("--agent")
@click.option("--evidence", type=EVIDENCE, help="Who gave the verdict.")
@database_option
def runs(db: str | None, **only: Any) -> None:
    """List recent runs, with the ids that `feedback` takes."""
    found = open_bank(db).runs(**only)
    verdicts = {True: "right", False: "wrong"}
    terminal.table(
        [run.to_dict() for run in found],
        ("Task id", "When", "Verdict", "Task", "Answer"),
        [
            (
                run.task_id,
                run.created_at,
                run.error_kind or "unchecked"
                if run.evidence == "unchecked"
                else f"{verdicts[run.success]} ({run.evidence})",
                terminal.one_line(run.task, 60),
                terminal.one_line(run.answer, 60),
            )
            for run in found
        ],
    )


COMMANDS = (add, rule, feedback, edit, approve, forget, runs)
