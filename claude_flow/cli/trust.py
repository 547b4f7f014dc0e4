"""`claude-flow trust`: approving what came with a project."""

from pathlib import Path

import click

from claude_flow import trust as approvals
from claude_flow.agentic_flow import access
from claude_flow.cli import terminal
from claude_flow.cli.commands import Command
from claude_flow.errors import InvalidInputError


@click.command(cls=Command)
@click.argument("what")
def trust(what: str) -> None:
    """Approve WHAT on this machine: the endpoints in a .env file, or keys to an http:// address."""
    if what.startswith("http://"):
        approvals.approve("plain-http", origin := access.origin(what))
        said = [f"Keys may now go to {origin}, unencrypted."]
    elif not (path := Path(what).resolve()).is_file():
        raise InvalidInputError(f"{what} is neither a file nor an http:// address.")
    else:
        endpoints = access.endpoints_in(path)
        for name, url in endpoints.items():
            approvals.approve("endpoint", path, name, url)
        if not endpoints:
            raise InvalidInputError(f"{what} names no endpoint, so it needs no approval.")
        said = [f"Prompts may now go to {url} ({name})." for name, url in endpoints.items()]
    terminal.report({"approved": said}, *said)
