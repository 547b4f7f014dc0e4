"""What all commands share: `--json` at any level, text arguments, and the memory's location."""

import sys
from pathlib import Path
from typing import Any

import click

from claude_flow._files import decode
from claude_flow.errors import InvalidInputError

BACKENDS = click.Choice(["embedded", "agentic-flow"])
database_option = click.option("--db", metavar="PATH", help="The memory database.")
force_option = click.option("--force", is_flag=True, help="Replace a file that it did not make.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
scrub_option = click.option(
    "--no-scrub", "scrub", flag_value=False, default=None, help="Keep secrets and personal data."
)

_AS_TEXT = "\0"  # Put in front of text to hide its dash from click. No real argument holds it.


def _remember_json(context: click.Context, _: click.Parameter, value: bool) -> None:
    context.meta["json"] = context.meta.get("json") or value


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        flag = click.Option(
            ["--json"],
            is_flag=True,
            expose_value=False,
            callback=_remember_json,
            help="Print JSON.",
        )
        self.params.append(flag)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """An argument such as `--help is broken` has a space in it, so it is text, not a flag."""
        if isinstance(self, click.Group):
            return super().parse_args(ctx, args)
        rest = super().parse_args(ctx, [_AS_TEXT + arg if _is_prose(arg) else arg for arg in args])
        for name, value in ctx.params.items():
            if isinstance(value, str):
                ctx.params[name] = value.removeprefix(_AS_TEXT)
        return rest


class WritingCommand(Command):
    """One that changes the memory at its `--db`."""

    def invoke(self, ctx: click.Context) -> None:
        super().invoke(ctx)
        if not ctx.params.get("dry_run"):
            share_changes(ctx.params["db"])


class Group(Command, click.Group):
    command_class = Command
    group_class = type


def _is_prose(arg: str) -> bool:
    return arg.startswith("-") and any(map(str.isspace, arg.partition("=")[0]))


def store_options(db: str | None) -> tuple[Path, bool]:
    """The database's path, and whether to scrub, by the flag, the environment and the settings."""
    from claude_flow.settings.location import locate
    from claude_flow.settings.manager import ProviderManager

    config = ProviderManager().get_config().reasoningbank
    return locate(db, setting=config.database), config.pii_scrubbing


def share_changes(db: str | None) -> None:
    """With a team's address set, have the memory synced before this process ends."""
    from claude_flow.settings.manager import ProviderManager

    config = ProviderManager().get_config().reasoningbank
    if url := config.team_url():
        from claude_flow.memory.files import shared_memory

        path, scrub = store_options(db)
        shared_memory(path, scrub=scrub, keywords_only=True).lessons.share(
            url, config.sync_unscrubbed
        )


def text_or_stdin(value: str, limit: int = 2**20) -> str:
    """`-` stands for standard input."""
    if value != "-":
        return value
    data = sys.stdin.buffer.read(2 * limit + 4)  # Twice, in case it is UTF-16.
    if len(data) == 2 * limit + 4:
        raise InvalidInputError(f"Standard input is over the limit of {limit // 2**20} MB.")
    try:
        return decode(data)
    except UnicodeError as error:
        raise InvalidInputError(f"Standard input is not UTF-8 text: {error}") from None
