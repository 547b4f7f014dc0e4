"""The commands of `claude-flow agent memory` that work on the memory as a whole."""

from typing import Any

import click

from claude_flow.cli import terminal
from claude_flow.cli.commands import (
    Command,
    WritingCommand,
    database_option,
    store_options,
    text_or_stdin,
)
from claude_flow.cli.lesson_view import open_bank


@click.command(cls=Command)
@click.argument("file")
@click.option("--domain", help="Only this domain.")
@click.option("--kind", type=click.Choice(["lesson", "rule", "note"]), help="Only this kind.")
@database_option
def export(file: str, db: str | None, **only: Any) -> None:
    """Write lessons, rules and notes to FILE, as JSON Lines."""
    from claude_flow.memory.transfer.exporting import export_memory

    counts = export_memory(file, store_options(db)[0], **only)
    rules = f" Rules: {counts['rules']}." if "rules" in counts else ""
    terminal.report(
        counts, "Exported {lessons} lessons and {notes} notes.".format(**counts) + rules
    )


@click.command("import", cls=WritingCommand)
@click.argument("file")
@database_option
def import_(file: str, db: str | None) -> None:
    """Take in the export in FILE. If a line is bad, nothing is imported."""
    from claude_flow.memory.transfer.importing import import_memory

    path, scrub = store_options(db)
    counts = import_memory(file, path, scrub=scrub)
    sentences = {
        "lessons": "Imported {lessons} lessons and {notes} notes; updated {updated}, "
        "already had {skipped}.",
        "rules": "Rules that wait for `agent memory approve`: {rules}. See `list --review`.",
        "deleted": "Deleted {deleted}, as the export says.",
        "conflicts": "{conflicts} edited lines conflict with what is here, and were not applied.",
    }
    said = [sentence.format(**counts) for name, sentence in sentences.items() if name in counts]
    terminal.report(counts, " ".join(said))


@click.command(cls=Command)
@click.argument("text")
@click.option("--dry-run", is_flag=True, help="Show what would go.")
@database_option
def erase(text: str, dry_run: bool, db: str | None) -> None:
    """Remove every record that holds TEXT. - reads stdin, which keeps it out of your history."""
    given = text_or_stdin(text).strip("\r\n") if text == "-" else text
    done = open_bank(db).erase(given, dry_run=dry_run)
    gone = {name: done[name] for name in ("lessons", "rules", "notes", "runs")}
    figures = ", ".join(f"{name}: {len(ids)}" for name, ids in gone.items())
    terminal.report(
        done.to_dict(),
        f"{'Would erase' if dry_run else 'Erased'} {figures}.",
        *(f"   {name[:-1]} {each}" for name, ids in gone.items() for each in ids),
        *(["Dry run: nothing was changed."] if dry_run else []),
    )


@click.command(cls=Command)
@click.argument("file")
@database_option
def backup(file: str, db: str | None) -> None:
    """Copy the whole memory to FILE. Agents can go on running."""
    (bank := open_bank(db)).backup(file)
    terminal.report(
        {"database": str(bank.path), "backup": file}, f"Backed up {bank.path} to {file}"
    )


@click.command(cls=Command)
@click.argument("file")
@database_option
def restore(file: str, db: str | None) -> None:
    """Check the backup in FILE and put it in place, keeping a copy of what it replaces."""
    kept = (bank := open_bank(db)).restore(file)
    terminal.report(
        {"database": str(bank.path), "backup": file, "kept": kept and str(kept)},
        f"Restored {bank.path} from {file}",
        *([f"What it held before is in {kept}"] if kept else []),
    )


@click.command(cls=Command)
@click.argument("url", required=False)
@click.option("--unscrubbed", is_flag=True, default=None, help="Send unscrubbed records too.")
@database_option
def sync(url: str | None, unscrubbed: bool | None, db: str | None) -> None:
    """Exchange changes with the team's PostgreSQL, at URL or at the address that is set."""
    done = open_bank(db).sync(url, unscrubbed=unscrubbed)
    remarks = {
        "This role can only read, so changes made here stay here.": done.read_only,
        f"Kept back {done.withheld} unscrubbed changes. --unscrubbed sends them.": done.withheld,
        f"Set aside {done.set_aside} events that could not be read.": done.set_aside,
    }
    terminal.report(
        done.to_dict(),
        f"Synced with {done.server}: pulled {done.pulled} changes, and pushed {done.pushed}.",
        *(remark for remark, applies in remarks.items() if applies),
    )


COMMANDS = (export, import_, erase, backup, restore, sync)
