"""`claude-flow trust`: approving what came with a project."""

from pathlib import Path

import click

from claude_flow import trust as approvals
from claude_flow._files import is_database
from claude_flow.agentic_flow import access
from claude_flow.cli import terminal
from claude_flow.cli.commands import Command
from claude_flow.errors import InvalidInputError
from claude_flow.settings import location


@click.command(cls=Command)
@click.argument("what")
def trust(what: str) -> None:
    """Approve WHAT here: a memory, a .env file's endpoints, or keys to an http:// URL."""
    path = Path(what, "memory.db") if Path(what).name == ".swarm" else Path(what)
    if what.startswith("http://"):
        approvals.approve("plain-http", origin := access.origin(what))
        said = [f"Keys may now go to {origin}, unencrypted."]
    elif path.suffix == ".db" or is_database(path):  # Behind a link, it may not exist yet.
        location.approve(path)
        said = [f"The memory {path} will now be used."]
    elif endpoints := path.is_file() and access.endpoints_in(path):
        for name, url in endpoints.items():
            approvals.approve("endpoint", path.resolve(), name, url)
        said = [f"Prompts may now go to {url} ({name})." for name, url in endpoints.items()]
    else:
        raise InvalidInputError(
            f"{what} is not a memory, a .env file that names an endpoint, or an http:// URL."
        )
    terminal.report({"approved": said}, *said)
