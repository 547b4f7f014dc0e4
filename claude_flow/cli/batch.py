"""`claude-flow agent batch`."""

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from claude_flow.cli import terminal
from claude_flow.cli.commands import Command
from claude_flow.cli.run_flags import install_for, shared_flags, to_options
from claude_flow.errors import InvalidInputError


@click.command(cls=Command)
@click.argument("agent")
@click.argument("file", type=Path)
@click.option("--out", type=Path, required=True, help="For the results. A rerun resumes from it.")
@click.option("--concurrency", type=click.IntRange(1), default=4, help="Runs at once. [4]")
@click.option("--max-cost", type=click.FloatRange(0), metavar="USD", help="For the whole batch.")
@shared_flags
def batch(
    file: Path,
    out: Path,
    concurrency: int,
    max_cost: float | None,
    memory_backend: Any,
    **flags: Any,
) -> None:
    """Give AGENT each task in FILE: JSON Lines or CSV, with task, id, context and expected."""
    from claude_flow.batch.items import parse_item
    from claude_flow.cli.rows import read_rows
    from claude_flow.executor.blocking import PlanningExecutor

    shared = to_options(flags)
    executor = PlanningExecutor(memory_backend=memory_backend)
    executor.plan(shared, {"task": "-"})  # A wrong flag is no row's fault.

    def items() -> Iterator[dict[str, Any]]:
        for number, row in read_rows(file):
            context = [each for each in (shared.get("context"), row.get("context")) if each]
            item = (
                shared | row | ({"context": "\n\n".join(map(str, context))} if context[1:] else {})
            )
            try:
                parse_item(item)
            except InvalidInputError as error:
                raise InvalidInputError(
                    f"{file}, line {number}: {error}. Nothing was run."
                ) from None
            yield item

    if not (total := sum(1 for _ in items())):
        raise InvalidInputError(f"{file} holds no tasks.")
    install_for(memory_backend)
    runs = executor.batch(concurrency, max_cost, out)
    counts, errors = Counter[str](), dict[str, str]()
    resumed = 0
    with terminal.Progress() as progress, closing(runs.results(items(), items())) as results:
        progress.start(f"Running {flags['agent']}", total)
        for index, result in results:
            progress.advance()
            is_new, resumed = runs.resumed == resumed, runs.resumed
            if result.attempts or result.error_kind != "cost_limit":
                counts["succeeded" if result.success else "failed"] += 1
            if result.error_kind == "verification" and not shared.get("verify"):
                answer = terminal.one_line(result.output, 100)
                errors[result.error_kind] = f"item {index} answered {answer!r}, not its `expected`."
            elif result.error_kind:
                errors[result.error_kind] = result.error or ""
            for warning in result.warnings if is_new else ():
                terminal.warn(warning)

    for kind, error in errors.items():
        terminal.note(f"❌ {kind}, for example: {terminal.one_line(error, 300)}")
    done = {
        "succeeded": counts["succeeded"],
        "failed": counts["failed"],
        "notRun": total - counts.total(),
    }
    terminal.report(
        {"total": total, **done, "resumed": runs.resumed, "cost": runs.spent, "out": str(out)},
        "{succeeded} succeeded, {failed} failed and {notRun} were not run.".format(**done),
        f"{runs.resumed} were done already. This run cost ${runs.spent:.4f}.",
        f"The results are in {out}.",
    )
    if counts["succeeded"] < total:
        sys.exit(1)
