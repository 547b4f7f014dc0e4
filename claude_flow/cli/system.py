"""`claude-flow doctor` and `mcp`."""

import sys

import click

from claude_flow.cli import terminal
from claude_flow.cli.commands import Command, database_option, share_changes, store_options
from claude_flow.errors import ClaudeFlowError


@click.command(cls=Command)
@database_option
def doctor(db: str | None) -> None:
    """Try a run and the memory, and check keys and settings. Costs and changes nothing."""
    from claude_flow.cli.doctor import examine

    findings = examine(db)
    marks = {"ok": "✅", "note": "➖", "problem": "❌"}
    terminal.report(
        [finding._asdict() for finding in findings],
        *(f"{marks[status]} {check}: {detail}" for check, status, detail in findings),
    )
    if any(finding.status == "problem" for finding in findings):
        sys.exit(1)


@click.command(cls=Command)
@click.option("-v", "--verbose", is_flag=True, help="Log each request on stderr.")
@database_option
def mcp(verbose: bool, db: str | None) -> None:
    """Serve notes and lessons to an MCP client on stdio."""
    from claude_flow import MemoryStore
    from claude_flow.memory.lessons.backend import EmbeddedBackend

    try:
        from claude_flow.mcp_server import create_server
    except ImportError as error:
        message = f"This needs the `mcp` extra: install claude-flow again with [mcp]. ({error})"
        raise ClaudeFlowError(message) from None
    path, scrub = store_options(db)
    notes, bank = MemoryStore(path, scrub=scrub), EmbeddedBackend(path, scrub=scrub)
    if verbose:
        terminal.note(f"Serving {path}")
    share_changes(db)
    create_server(notes, bank, verbose=verbose, on_use=lambda: share_changes(db)).run("stdio")
