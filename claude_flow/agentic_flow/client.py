"""One call to agentic-flow: launch it with the adapter, and say exactly what came of it."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from claude_flow._model import explain
from claude_flow.agentic_flow import TESTED_VERSION, args, install
from claude_flow.agentic_flow.environment import Access, child_environment, redact
from claude_flow.agentic_flow.replies import (
    Catalogue,
    EventReader,
    Reply,
    detached,
    explain_skipped,
)
from claude_flow.errors import AgentError, ErrorKind, InvalidInputError
from claude_flow.process.lifecycle import Deadline, Finished, run
from claude_flow.process.runners import Command, CommandSpec, Runner

T = TypeVar("T")

_DAMAGED = re.compile(r"MODULE_NOT_FOUND|Cannot find (module|package)")
_REPAIR = "Run `claude-flow setup` (with `--reasoningbank` for that backend) to repair it."


@dataclass(frozen=True)
class AgenticFlow:
    """Where and how agentic-flow runs."""

    command: CommandSpec | None = None
    runner: Runner | None = None
    folder: Path | None = None
    overrides: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def cwd(self) -> Path:
        return self.folder or Path.cwd()

    @property
    def env(self) -> dict[str, str]:
        return {**os.environ, **self.overrides}

    def call(
        self,
        arguments: Sequence[str],
        deadline: Deadline,
        *,
        stdin: str = "",
        access: Access | None = None,
        on_text: Callable[[str], None] | None = None,
        on_ready: Callable[[], None] | None = None,
    ) -> Reply:
        """Run once. A failure is reported on the reply, not raised."""
        reader = EventReader(on_text, on_ready)
        env = child_environment(self.env, access or Access())
        try:
            argv = [*install.resolve_command(self.command, env), *arguments]
            finished = self._run(Command(argv, stdin.encode(), env, self.cwd), deadline, reader)
        except InvalidInputError as error:
            return Reply(error=AgentError(f"{install.COMMAND_VARIABLE}: {error}", "config"))
        except AgentError as error:
            return Reply(reader.text, error=detached(error))

        finished = replace(finished, stderr=redact(finished.stderr, env))
        reply = Reply(
            reader.text,
            version=reader.version,
            exit_code=finished.exit_code,
            stderr=finished.stderr,
        )
        reply.last = reader.last or reply.last
        if reader.version is None and reader.last is None and not reply.text:
            reply.text = redact(finished.stdout, env)  # Not our protocol: keep what it printed.
        if reader.version not in (None, TESTED_VERSION):
            reply.warnings.append(
                f"agentic-flow {reader.version} is untested; the tested one is {TESTED_VERSION}."
            )
        reply.warnings += explain_skipped(reply.last.skipped)
        if problem := self._diagnose(reader, finished, deadline):
            kind, message = problem
            reply.error = AgentError(
                " ".join([redact(message, env), *reply.warnings]),
                kind,
                command=argv,
                exit_code=reply.exit_code,
                stderr=reply.stderr,
            )
        return reply

    def catalogue(self) -> Catalogue:
        return parse(self.call(args.list_agents(), Deadline(60)), Catalogue)

    def _run(self, command: Command, deadline: Deadline, reader: EventReader) -> Finished:
        if not self.cwd.is_dir():
            raise AgentError(f"The working folder {self.cwd} does not exist.", "config")
        try:
            finished = run(command, deadline, self.runner, reader.feed)
        except BrokenPipeError:  # From `on_text`: the reader of our own output has left.
            raise
        except OSError as error:
            missing = isinstance(error, FileNotFoundError | PermissionError)
            if missing and command.args[0] == "node":
                install.node_version(self.env)
            message = f"Cannot start {command.args[0]}: {error.strerror or error}."
            remedy = f"Check `command=` and {install.COMMAND_VARIABLE}, or run `claude-flow setup`."
            if missing:
                raise AgentError(f"{message} {remedy}", "not_installed") from error
            raise AgentError(message, "crashed") from error
        reader.close()
        return finished

    def _diagnose(
        self, reader: EventReader, finished: Finished, deadline: Deadline
    ) -> tuple[ErrorKind, str] | None:
        last = reader.last
        if last and last.event == "done":
            return None
        if finished.stopped:
            return finished.stopped, describe_stop(finished.stopped, deadline)
        if last and last.kind == "unknown_agent" and last.data:
            return last.kind, Catalogue.model_validate(last.data).explain_missing(last.message)
        if last and last.kind == "not_installed" and "too old" not in last.message:
            return last.kind, f"{last.message.partition(' Tried:')[0]} {_REPAIR}"
        if last:
            return last.kind, last.message
        if reader.version is None and not (self.command or install.COMMAND_VARIABLE in self.env):
            try:
                install.node_version(self.env)
            except AgentError as error:
                return error.kind, str(error)
        return _diagnose_silence(finished)


def _diagnose_silence(finished: Finished) -> tuple[ErrorKind, str]:
    """The adapter gave no verdict, so stderr is all there is."""
    lines = finished.stderr.strip().splitlines() or ["it printed no error"]
    cause = next((line for line in lines if "Error" in line), lines[-1]).strip()[:500]
    if "not allowed in NODE_OPTIONS" in finished.stderr:
        return "not_installed", "This Node is too old: install 20 or newer."
    if _DAMAGED.search(finished.stderr):
        return "not_installed", f"agentic-flow is only partly installed ({cause}). {_REPAIR}"
    if finished.exit_code == 0 or "--task required" in finished.stderr:
        return "protocol", (
            "The command ended without a reply from the adapter, which is tested with "
            f"agentic-flow {TESTED_VERSION}. `claude-flow setup` installs that version."
        )
    return "crashed", f"agentic-flow exited with code {finished.exit_code}: {cause}"


def describe_stop(why: str, deadline: Deadline) -> str:
    return {
        "timeout": f"Timed out after {deadline.seconds * 1000:.0f} ms.",
        "cancelled": "Cancelled.",
        "too_large": "The output is over the limit of 64 MB.",
    }[why]


def parse(reply: Reply, shape: type[T]) -> T:
    """The reply's data as `shape`. Raises the call's error if it failed."""
    reply.raise_for_error()
    try:
        return TypeAdapter(shape).validate_python(reply.last.data)
    except ValidationError as error:
        message = f"agentic-flow's reply has an unexpected shape: {explain(error)}"
        raise AgentError(message, "protocol") from None
