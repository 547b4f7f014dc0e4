"""Argument lists for agentic-flow. Pure functions; prompts and records travel by stdin."""

import json
from pathlib import Path

from claude_flow.agentic_flow.request import Request


def run_agent(request: Request) -> tuple[list[str], str]:
    """The arguments and the input: one message as it is, or with `--messages` several as JSON."""
    several = len(request.messages) > 1
    # There is no `--task`, so a CLI that the adapter missed refuses to run and spends nothing.
    arguments = _flags(
        agent=request.agent,
        provider=request.provider,
        model=request.model,
        temperature=request.temperature,
        max_tokens=request.max_tokens,
        output_format=request.output_format,
        system=request.system,
        reasoning=request.reasoning,
        messages=several,
        verbose=request.verbose,
        json=True,
    )
    return arguments, json.dumps(request.messages) if several else request.messages[0]["content"]


def worker() -> list[str]:
    return ["worker"]


def list_agents() -> list[str]:
    return ["agent", "list", "--json"]


def reasoningbank(subcommand: str, database: Path, **options: str | float | None) -> list[str]:
    return ["reasoningbank", subcommand, *_flags(db_path=str(database), **options, json=True)]


def _flags(**options: str | float | bool | None) -> list[str]:
    args = []
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        if value is True:
            args.append(flag)
        elif value is not None and value is not False:
            args += [flag, str(value)]
    return args
