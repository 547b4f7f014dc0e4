"""`claude-flow setup`, `doctor` and `mcp`."""

import os
import sys

import click

from claude_flow.cli import terminal
from claude_flow.cli.commands import Command, database_option, store_options
from claude_flow.errors import ClaudeFlowError


def ensure_installed(*, reasoningbank: bool = False) -> None:
    """Install the pinned agentic-flow on first use, unless the user has named their own."""
    from claude_flow.agentic_flow import install

    own = os.environ.get(install.COMMAND_VARIABLE)
    if not own and not install.is_installed(reasoningbank=reasoningbank):
        _install(reasoningbank)


def _install(reasoningbank: bool) -> None:
    from claude_flow.agentic_flow import install

    with terminal.progress() as progress:

        def step(message: str) -> None:
            progress.stop()
            terminal.note(message)
            progress.start("This takes a minute or two")

        install.install(reasoningbank=reasoningbank, report=step)


@click.command(cls=Command)
@click.option("--reasoningbank", is_flag=True, help="Add what the agentic-flow backend needs.")
@click.option("--remove", is_flag=True, help="Delete what was installed. Memory is kept.")
def setup(reasoningbank: bool, remove: bool) -> None:
    """Install the pinned agentic-flow, or repair it."""
    from claude_flow.agentic_flow import TESTED_VERSION, install

    if remove:
        removed = [str(path) for path in install.uninstall(terminal.note)]
        lines = [f"Removed {path}" for path in removed] or ["Nothing is installed."]
        terminal.report({"removed": removed}, *lines)
        return
    _install(reasoningbank)
    data = {"version": TESTED_VERSION, "path": str(install.home())}
    terminal.report(data, f"✅ agentic-flow {TESTED_VERSION} is ready in {install.home()}")


@click.command(cls=Command)
@database_option
def doctor(db: str | None) -> None:
    """Check Node, agentic-flow, keys, settings and the database. Changes nothing."""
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
    from claude_flow import MemoryStore, ReasoningBank

    try:
        from claude_flow.mcp_server import create_server
    except ImportError as error:
        message = f"This needs the `mcp` extra: install claude-flow again with [mcp]. ({error})"
        raise ClaudeFlowError(message) from None
    path, scrub = store_options(db)
    notes, bank = MemoryStore(path, scrub=scrub), ReasoningBank(path, scrub=scrub)
    if verbose:
        terminal.note(f"Serving {path}")
    create_server(notes, bank, verbose=verbose).run("stdio")
