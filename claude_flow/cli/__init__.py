"""The `claude-flow` command. Each command imports what it needs, so that all start quickly."""

import io
import logging
import os
import re
import signal
import sys

import click

from claude_flow.cli import agent, config, demo, lessons, notes, setup, system, terminal, trust
from claude_flow.cli.commands import Group
from claude_flow.errors import ClaudeFlowError, InvalidInputError


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="claude-flow")
def cli() -> None:
    """Run agentic-flow agents, with a memory that carries lessons between runs."""


agent.agent.add_command(lessons.memory)
cli.add_command(agent.agent)
cli.add_command(config.config)
cli.add_command(demo.demo)
cli.add_command(notes.memory)
cli.add_command(setup.setup)
cli.add_command(system.doctor)
cli.add_command(system.mcp)
cli.add_command(trust.trust)


def main() -> None:
    terminal.prepare()
    logging.getLogger("claude_flow").addHandler(terminal.LogHandler())
    logging.getLogger("claude_flow").setLevel(logging.INFO)
    for stop in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        if signal.getsignal(stop) is signal.SIG_DFL:  # Not if `nohup` has it ignored.
            signal.signal(stop, signal.default_int_handler)  # Ends children, as Ctrl-C does.
    try:
        code = cli(prog_name="claude-flow", standalone_mode=False)
        sys.stdout.flush()
    except click.ClickException as error:
        shown = io.StringIO()
        error.show(shown)
        terminal.note(_without_password(shown.getvalue().rstrip()))
        code = error.exit_code
    except (click.Abort, KeyboardInterrupt):
        code = 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 141
    except (ClaudeFlowError, OSError) as error:
        terminal.note(_without_password(f"Error: {error}"))
        code = 2 if isinstance(error, InvalidInputError) else 1
    sys.exit(code)


def _without_password(message: str) -> str:
    """The team's address may have been typed where a file was expected."""
    return re.sub(r"(?i)(postgres[\w+]*:/+[^:/\s]*:)\S*@", r"\1********@", message)
