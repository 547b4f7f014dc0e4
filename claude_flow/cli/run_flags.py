"""The flags that `agent run` and `agent batch` share, and the options that they stand for."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from claude_flow.cli.commands import BACKENDS, text_or_stdin
from claude_flow.cli.setup import ensure_installed
from claude_flow.errors import InvalidInputError

F = TypeVar("F", bound=Callable[..., None])

_FLAGS = [
    click.option(
        "--context", metavar="TEXT", help="For the model, but not for recall or learning."
    ),
    click.option("--file", "files", multiple=True, metavar="PATH", help="The same. - reads stdin."),
    click.option("--instructions", metavar="TEXT", help="Added to the agent's system prompt."),
    click.option("--schema", type=Path, metavar="FILE", help="A JSON Schema for the answer."),
    click.option("--provider", help="anthropic, openai, openrouter, gemini, ollama or onnx."),
    click.option("--model", help="The provider's name for the model."),
    click.option(
        "--base-url", metavar="URL", help="The provider's endpoint, such as a local server."
    ),
    click.option("--temperature", type=float, help="0 to 1 on anthropic, 0 to 2 elsewhere."),
    click.option("--max-tokens", type=int, help="Longest answer, in tokens."),
    click.option("--format", "--output-format", "output_format", help="text, markdown or json."),
    click.option("--timeout", type=float, metavar="MS", help="Deadline for the run. [300000]"),
    click.option("--verify", multiple=True, metavar="CMD", help="A check. Each one must pass."),
    click.option("--check-timeout", type=float, metavar="MS", help="A check's own deadline."),
    click.option("--attempts", type=int, help="Tries at an answer that passes. [1]"),
    click.option("--enable-memory/--no-memory", default=None, help="Recall lessons, and learn."),
    click.option("--memory-db", "--db", "memory_database", metavar="PATH", help="The database."),
    click.option("--memory-k", "memory_retrieval_k", type=int, help="Lessons to recall. [3]"),
    click.option("--memory-domain", help="Recall from, and learn into, this domain only."),
    click.option("--memory-min-confidence", type=float, help="Ignore lessons below this. [0.5]"),
    click.option("--memory-consolidate-every", type=int, help="Tasks between clean-ups. [20]"),
    click.option("--memory-reflect", is_flag=True, help="Have the model judge and generalise."),
    click.option("--memory-backend", type=BACKENDS, default="embedded", help="Who keeps lessons."),
    click.option(
        "--no-scrub", "memory_scrub", flag_value=False, default=None, help="Learn without masking."
    ),
    click.option("--no-learning", is_flag=True, help="Recall, but write no lesson."),
    click.option(
        "--learn-verified", is_flag=True, help="Learn only if a check or feedback judges it."
    ),
]


def shared_flags(command: F) -> F:
    for flag in reversed(_FLAGS):
        command = flag(command)
    return command


def to_options(flags: dict[str, Any]) -> dict[str, Any]:
    from claude_flow.checks.shapes import JsonSchema
    from claude_flow.options import MAX_TASK_BYTES

    options = dict(flags)
    off, verified = options.pop("no_learning"), options.pop("learn_verified")
    options["memory_learning"] = False if off else "verified" if verified else True
    options["files"] = [name for name in flags["files"] if name != "-"]
    if "-" in flags["files"]:
        if not (piped := text_or_stdin("-", MAX_TASK_BYTES)).strip():
            raise InvalidInputError("--file -: standard input is empty.")
        options["context"] = "\n\n".join(filter(None, [flags["context"], piped]))
    if schema := options.pop("schema"):
        options["output_type"] = JsonSchema(schema)
    folder = Path(flags.get("workspace") or ".")
    options["verify"] = [_command(each, folder) for each in flags["verify"]] or None
    return options


def install_for(memory_backend: str) -> None:
    ensure_installed()
    if memory_backend == "agentic-flow":
        ensure_installed("reasoningbank")


def _command(command: str, folder: Path) -> list[str]:
    from claude_flow.options import parse_check

    try:
        args: list[str] = parse_check(command)
    except ValueError as error:
        raise InvalidInputError(f"--verify {error}.") from None
    if not shutil.which(folder.absolute() / args[0] if os.sep in args[0] else args[0]):
        raise InvalidInputError(f"--verify: there is no program {args[0]!r}.")
    return args
