"""The checks behind `claude-flow doctor`."""

import os
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from claude_flow.agentic_flow import args, install
from claude_flow.agentic_flow.client import AgenticFlow, parse
from claude_flow.agentic_flow.environment import KEYS, find_access
from claude_flow.agentic_flow.replies import Catalogue, explain_skipped
from claude_flow.cli.commands import store_options
from claude_flow.errors import ClaudeFlowError
from claude_flow.memory.database import Database
from claude_flow.memory.lesson_schema import LESSONS
from claude_flow.memory.note_store import NOTES
from claude_flow.process.lifecycle import Deadline
from claude_flow.settings import ProviderManager

Status = Literal["ok", "note", "problem"]


class Finding(NamedTuple):
    check: str
    status: Status
    detail: str


def examine(db: str | None) -> list[Finding]:
    checks: dict[str, Callable[[], tuple[Status, str]]] = {
        "Node": lambda: ("ok", install.node_version(os.environ)),
        "agentic-flow": _agentic_flow,
        "Settings": _settings,
        **{name: partial(_key, provider) for provider, name in KEYS.items()},
        "Database": partial(_database, db),
        "Command": _shadowing,
    }
    findings = []
    for name, check in checks.items():
        try:
            findings.append(Finding(name, *check()))
        except ClaudeFlowError as error:
            findings.append(Finding(name, "problem", str(error)))
    return findings


def _agentic_flow() -> tuple[Status, str]:
    reply = AgenticFlow().call(args.list_agents(), Deadline(60))
    catalogue = parse(reply, Catalogue)
    where = os.environ.get(install.COMMAND_VARIABLE) or install.home()
    concerns = reply.warnings + explain_skipped(catalogue.skipped)
    detail = f"{reply.version} at {where}, with {len(catalogue.agents)} agents."
    return "note" if concerns else "ok", " ".join([detail, *concerns])


def _settings() -> tuple[Status, str]:
    settings = ProviderManager()
    source = settings.path if settings.path.exists() else "defaults"
    return "ok", f"{source}; the default provider is {settings.get_default_provider()}"


def _key(provider: str) -> tuple[Status, str]:
    saved = ProviderManager().get_config().providers[provider].api_key
    access = find_access(provider, os.environ, saved, Path.cwd())
    if access.source is None:
        return "note", access.warning or "not set"
    detail = f"set, from {access.source}."
    return ("note", f"{detail} {access.warning}") if access.warning else ("ok", detail)


def _database(db: str | None) -> tuple[Status, str]:
    path, _ = store_options(db)
    if not path.exists():
        return "note", f"{path} will be created on first use"
    Database(path).check(LESSONS, NOTES)
    if path.stat().st_mode & 0o077:
        return "note", f"{path} can be read by other users: run chmod 600 on it"
    return "ok", str(path)


def _shadowing() -> tuple[Status, str]:
    found = shutil.which("claude-flow")
    if found is None:
        return "note", "claude-flow is not on PATH; `python -m claude_flow` works anyway"
    with Path(found).open("rb") as file:
        runs_node = b"node" in file.readline(200).rpartition(b"/")[2]
    if runs_node or "node_modules" in Path(found).resolve().parts:
        return (
            "problem",
            f"npm's claude-flow at {found} shadows this one. Use `python -m claude_flow`.",
        )
    return "ok", found
