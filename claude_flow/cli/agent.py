"""`claude-flow agent run | agents | info`."""

import shutil
import sys
from typing import Any

import click

from claude_flow.cli import terminal
from claude_flow.cli.commands import BACKENDS, Group, text_or_stdin
from claude_flow.cli.setup import ensure_installed
from claude_flow.errors import AgentError, InvalidInputError


@click.group(cls=Group)
def agent() -> None:
    """Run agents, and manage what they have learned."""


@agent.command()
@click.argument("agent")
@click.argument("task")
@click.option("--provider", help="anthropic, openai, openrouter, gemini, ollama or onnx.")
@click.option("--model", help="The provider's name for the model.")
@click.option("--base-url", metavar="URL", help="The provider's endpoint, such as a local server.")
@click.option("--temperature", type=float, help="0 to 1 on anthropic, 0 to 2 elsewhere.")
@click.option("--max-tokens", type=int, help="Longest answer, in tokens.")
@click.option("--format", "--output-format", "output_format", help="text, markdown or json.")
@click.option("--stream", is_flag=True, help="Print the answer as it arrives.")
@click.option("--verbose", is_flag=True, help="Show agentic-flow's own output on stderr.")
@click.option("-q", "--quiet", is_flag=True, help="Print the answer alone.")
@click.option("--retry", "--retry-on-error", "retry_on_error", is_flag=True, help="Retry outages.")
@click.option("--timeout", type=float, metavar="MS", help="Deadline for the run. [300000]")
@click.option("--verify", metavar="CMD", help="Judge the answer, which CMD gets on stdin.")
@click.option("--attempts", type=int, help="Tries at an answer that passes. [1]")
@click.option("--enable-memory/--no-memory", default=None, help="Recall lessons, and learn.")
@click.option("--memory-db", "--db", "memory_database", metavar="PATH", help="The database.")
@click.option("--memory-k", "memory_retrieval_k", type=int, help="Lessons to recall. [3]")
@click.option("--memory-domain", help="Recall from, and learn into, this domain only.")
@click.option("--memory-min-confidence", type=float, help="Ignore lessons below this. [0.5]")
@click.option("--memory-consolidate-every", type=int, help="Tasks between clean-ups. [20]")
@click.option("--memory-task-id", help="An id for this run, for later feedback.")
@click.option("--memory-reflect", is_flag=True, help="Have the model judge and generalise.")
@click.option("--memory-backend", type=BACKENDS, default="embedded", help="Who keeps lessons.")
@click.option("--no-learning", is_flag=True, help="Recall, but write no lesson.")
@click.option("--learn-verified", is_flag=True, help="Learn only if a check or feedback judges it.")
def run(
    task: str,
    quiet: bool,
    no_learning: bool,
    learn_verified: bool,
    memory_backend: str,
    **flags: Any,
) -> None:
    """Give TASK to AGENT. A TASK of - is read from stdin."""
    from claude_flow.cli.run_report import run_and_report
    from claude_flow.options import MAX_TASK_BYTES, parse_options

    task = text_or_stdin(task, MAX_TASK_BYTES)
    learning = False if no_learning else "verified" if learn_verified else True
    options = parse_options(flags, {"task": task, "memory_learning": learning})
    if isinstance(options.verify, list) and not shutil.which(options.verify[0]):
        raise InvalidInputError(f"--verify: there is no program {options.verify[0]!r}.")
    ensure_installed()
    if memory_backend == "agentic-flow":
        ensure_installed("reasoningbank")
    result = run_and_report(options, quiet=quiet, memory_backend=memory_backend)
    terminal.report(result.to_dict())
    if not result.success:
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
