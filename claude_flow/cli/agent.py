"""`claude-flow agent run | batch | undo | agents | info`."""

import sys
from typing import TYPE_CHECKING, Any

import click

from claude_flow.cli import terminal
from claude_flow.cli.batch import batch
from claude_flow.cli.commands import Group, text_or_stdin
from claude_flow.cli.run_flags import install_for, shared_flags, to_options
from claude_flow.cli.setup import ensure_installed
from claude_flow.errors import AgentError, InvalidInputError

if TYPE_CHECKING:
    from claude_flow.options import Backend


@click.group(cls=Group)
def agent() -> None:
    """Run agents, and manage what they have learned."""


@agent.command()
@click.argument("agent")
@click.argument("task")
@shared_flags
@click.option("--stream", is_flag=True, help="Print the answer as it arrives.")
@click.option("--verbose", is_flag=True, help="Show agentic-flow's own output on stderr.")
@click.option("-q", "--quiet", is_flag=True, help="Print the answer alone.")
@click.option("--retry", "--retry-on-error", "retry_on_error", is_flag=True, help="Retry outages.")
@click.option("--max-cost", type=float, metavar="USD", help="The most that this run may cost.")
@click.option("--workspace", metavar="DIR", help="Let the agent read and edit the files there.")
@click.option("--protect", multiple=True, metavar="GLOB", help="Make these files read-only too.")
@click.option("--allow-edit", multiple=True, metavar="GLOB", help="Let it edit protected files.")
@click.option("--allow-read", multiple=True, metavar="PATH", help="Let the check read this.")
@click.option("--allow-write", multiple=True, metavar="PATH", help="Let the check write here.")
@click.option("--allow-env", multiple=True, metavar="NAME", help="Give the check this variable.")
@click.option("--allow-network", is_flag=True, help="Let the check use the network.")
@click.option("--no-sandbox", "sandbox", flag_value=False, default=None, help="Do not confine it.")
@click.option("--max-turns", type=int, help="Calls of the model in one attempt. [25]")
@click.option("--memory-task-id", help="An id for this run, for later feedback.")
def run(task: str, quiet: bool, memory_backend: "Backend", **flags: Any) -> None:
    """Give TASK to AGENT, a name or an agent file. A TASK of - is read from stdin."""
    from claude_flow.agentic_flow.client import AgenticFlow

    # Node starts first, so that it loads its code while Python loads the rest of ours.
    AgenticFlow().warm_up(flags["provider"], verbose=flags["verbose"])

    from claude_flow.cli.run_report import run_and_report
    from claude_flow.options import MAX_TASK_BYTES, parse_options

    if task == "-" and "-" in flags["files"]:
        raise InvalidInputError("Standard input can be the task or a --file, but not both.")
    options = parse_options(to_options(flags), {"task": text_or_stdin(task, MAX_TASK_BYTES)})
    install_for(memory_backend)
    result = run_and_report(options, quiet=quiet, memory_backend=memory_backend)
    terminal.report(result.to_dict())
    if not result.success:
        sys.exit(1)


agent.add_command(batch)


@agent.command()
@click.option("--workspace", default=".", metavar="DIR", help="The folder that the run was given.")
def undo(workspace: str) -> None:
    """Put back the last run's edits, whether it finished or was killed."""
    from claude_flow import undo

    undone = undo(workspace)
    lines = [f"Undid the change to {name}" for name in undone.restored]
    lines += [f"The edits are saved in {undone.patch}"] if undone.patch else []
    terminal.report(
        undone.to_dict(), *lines, *([] if lines or undone.left else ["Nothing to undo."])
    )
    for problem in undone.left:
        terminal.warn(problem)
    if undone.left:
        sys.exit(1)


@agent.command()
@click.option("--source", type=click.Choice(["all", "package", "local"]), default="all")
def agents(source: str) -> None:
    """List the agents that can run. Local ones are in .claude/agents."""
    from claude_flow.agentic_flow.catalogue import explain_skipped
    from claude_flow.agentic_flow.client import AgenticFlow

    ensure_installed()
    catalogue = AgenticFlow().catalogue()
    for problem in explain_skipped(catalogue.skipped):
        terminal.warn(problem)
    found = sorted(
        (a for a in catalogue.agents if source in ("all", a.source)), key=lambda a: a.name
    )
    terminal.table(
        [each.model_dump(by_alias=True, exclude={"system_prompt"}) for each in found],
        ("Name", "Source", "Description"),
        [(each.name, each.source, terminal.one_line(each.description)) for each in found],
    )


@agent.command()
@click.argument("name")
def info(name: str) -> None:
    """Describe one agent."""
    from claude_flow.agentic_flow.client import AgenticFlow

    ensure_installed()
    catalogue = AgenticFlow().catalogue()
    found = next((each for each in catalogue.agents if each.name == name), None)
    if found is None:
        raise AgentError(catalogue.explain_missing(name), "unknown_agent")
    fields = ("name", "description", "category", "source", "path")
    terminal.report(found.to_dict(), *(f"{key.title() + ':':13}{found[key]}" for key in fields))
