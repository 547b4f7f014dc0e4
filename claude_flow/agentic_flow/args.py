"""Argument lists for agentic-flow. Pure functions; prompts and records travel by stdin."""

from pathlib import Path


def run_agent(
    agent: str,
    provider: str,
    model: str,
    *,
    temperature: float | None = None,
    max_tokens: int | None = None,
    output_format: str | None = None,
    system: str | None = None,
    verbose: bool = False,
) -> list[str]:
    # There is no `--task`, so a CLI that the adapter missed refuses to run and spends nothing.
    return _flags(
        agent=agent,
        provider=provider,
        model=model,
        temperature=temperature,
        max_tokens=max_tokens,
        output_format=output_format,
        system=system,
        verbose=verbose,
        json=True,
    )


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
