"""Running a check that is a command: as it is, or in a workspace and its sandbox."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from claude_flow._text import clip
from claude_flow.agentic_flow.access import SECRETS
from claude_flow.checks import pytest_report, redaction
from claude_flow.checks.pytest_report import Case
from claude_flow.checks.sandbox import launch, policy
from claude_flow.checks.sandbox.policy import Grants
from claude_flow.errors import AgentError
from claude_flow.process import lifecycle
from claude_flow.process.deadline import Deadline
from claude_flow.process.runners import Command, Runner
from claude_flow.workspace.folder import Workspace

SANDBOX_HINT = (
    "It ran in a sandbox. If it needs more, pass --allow-read, --allow-write, --allow-env or "
    "--allow-network, or else --no-sandbox."
)

_OUTPUT_LIMIT = 100_000
_NOT_RUN = (126, 127)  # A shell's codes for a program that it could not start.
_NOT_STARTED = re.compile(
    r"""(?mx) \A(?:bwrap|sandbox|sandbox-exec):\ | \A\S*python[\d.]*:\ No\ module\ named\ \S+\Z
    | ^npm\ \S+\ (?:Missing\ script|enoent\ Could\ not\ read\ package\.json)
    | \Amake:\ \*\*\*\ No\ (?:rule\ to\ make\ target\ \S+\ +Stop|targets)
    | ^\S+:\ error:\ unrecognized\ arguments | \Aerror:\ could\ not\ find\ `Cargo\.toml`"""
)


class Ran(NamedTuple):
    passed: bool
    output: str
    could_not_start: bool = False
    was_stopped: bool = False
    tests: list[Case] | None = None
    """pytest's report, if it made one."""
    is_silent: bool = False
    """It printed nothing, so `output` only gives its exit code."""
    exit_code: int | None = None
    is_ours: bool = False
    """`output` is our own objection to how it came to pass."""
    untrimmed: str = ""
    """All that it printed in a workspace, secrets included. It is for finding its assertions."""


@dataclass
class Commands:
    """Runs one job's commands. With `grants` of None they are not confined."""

    env: Mapping[str, str] = field(repr=False)
    cwd: Path
    runner: Runner | None
    seconds: float | None
    """How long each may take before it counts as failed."""
    workspace: Workspace | None = None
    grants: Grants | None = None
    sandbox: launch.Sandbox | None = None

    @contextmanager
    def prepared(self, commands: Sequence[Sequence[str]]) -> Iterator[None]:
        """For a workspace that is open. Raises `AgentError` if the commands cannot be run in it."""
        assert self.workspace
        tree = self.workspace.view.tree
        programs = [self.program(each[0]) for each in commands]
        secret_files = policy.secrets_in(tree, tree.survey())
        self._secrets = redaction.known_secrets(self.env, secret_files)
        if self.grants:
            self.sandbox = launch.find()
            around = policy.surroundings(tree, programs, self.env)
            self._around = replace(around, hidden=[*around.hidden, *self.workspace.withheld])
        with TemporaryDirectory(prefix="claude-flow-", ignore_cleanup_errors=True) as ours:
            self._ours = Path(ours).resolve()
            self._scratch = self._ours / "tmp"
            self._scratch.mkdir()
            yield

    def run_first(self, commands: Sequence[Sequence[str]], deadline: Deadline) -> list[Ran]:
        """On the workspace as it was found. Raises `AgentError` for one that cannot run."""
        assert self.workspace
        with self.workspace.watch.learning(confined=bool(self.sandbox)):
            outcomes = [self.run(args, "", deadline) for args in commands]
        for args, ran in zip(commands, outcomes, strict=True):
            if ran.could_not_start:
                hint = f"\n{SANDBOX_HINT}" if self.sandbox else ""
                said = f"`{shlex.join(args)}` cannot run: {clip(ran.output, 1000)}{hint}"
                raise AgentError(f"The check {said}", "verifier_error")
        return outcomes

    @contextmanager
    def watching(self, tampered: dict[str, str], *, is_ours: bool = True) -> Iterator[None]:
        """Adds to `tampered` the protected files that change. Only our commands are confined."""
        if self.workspace is None:
            yield
            return
        with self.workspace.watch.watching(confined=is_ours and bool(self.sandbox)):
            yield
        tampered |= self.workspace.watch.tampered

    def run(
        self, args: Sequence[str], answer: str, deadline: Deadline, ignored: Sequence[Path] = ()
    ) -> Ran:
        """`ignored` are files for pytest to leave out. Raises if the run's own time is up."""
        command = Command(args, answer.encode(), self.env, self.cwd)
        if self.workspace is None:
            return self._finish(command, args, deadline)
        report = self._scratch / f"report-{os.urandom(8).hex()}.xml"
        if (theirs := pytest_report.named_by(args)) and ignored:  # Theirs is to hold every test.
            command = replace(command, args=[*args, f"--junit-xml={report}"])
        elif theirs:
            report = self.cwd / theirs
        stale = pytest_report.written_at(report)
        with self._confined(command) as command:
            ours = pytest_report.options(report, self.seconds or deadline.seconds, ignored)
            extra = {"PYTEST_ADDOPTS": f"{command.env.get('PYTEST_ADDOPTS', '')} {ours}"}
            ran = self._finish(replace(command, env={**command.env, **extra}), args, deadline)
        output = pytest_report.tidy(ran.output).replace(f'"{self.workspace.root}/', '"')
        output = redaction.without_secrets(output, self._secrets)
        tests = pytest_report.read(report, stale)
        return ran._replace(output=output, untrimmed=ran.output, tests=tests)

    @contextmanager
    def _confined(self, command: Command) -> Iterator[Command]:
        assert self.workspace
        if not (self.sandbox and self.grants):
            yield replace(command, env={k: v for k, v in self.env.items() if k not in SECRETS})
            return
        tree, watch = self.workspace.view.tree, self.workspace.watch
        allowed = policy.for_check(self._around, tree, watch.survey, watch.sealed, self.grants)
        allowed = replace(allowed, writable=[*allowed.writable, self._scratch])
        home = Path(self.env.get("HOME") or Path.home()).resolve()
        with self.sandbox.around(allowed, tree.root, home, self._ours) as prefix:
            env = policy.variables(self.env, self.grants, self._scratch)
            yield replace(command, args=[*prefix, *command.args], env=env)

    def _finish(self, command: Command, args: Sequence[str], deadline: Deadline) -> Ran:
        own = Deadline(min(self.seconds or deadline.seconds, deadline.remaining()), deadline.cancel)
        finished = lifecycle.run(command, own, self.runner)
        if stopped := finished.stopped and deadline.reached():
            raise AgentError(deadline.describe(stopped), stopped)
        said = clip(f"{finished.stdout.strip()}\n{finished.stderr.strip()}".strip(), _OUTPUT_LIMIT)
        if finished.stopped:
            why = f"did not finish in {own.seconds:.3g} s"
            why = "printed over 512 MB" if finished.stopped == "too_large" else why
            stop = f"TimeoutError: `{shlex.join(args)}` {why}. The code may loop for ever."
            return Ran(False, f"{said}\n{stop}".strip(), was_stopped=True)
        could_not_start = finished.exit_code in _NOT_RUN or bool(_NOT_STARTED.search(said))
        if finished.exit_code == 0:
            return Ran(True, said)
        ending = f"{args[0]} exited with code {finished.exit_code}."
        return Ran(
            False, said or ending, could_not_start, is_silent=not said, exit_code=finished.exit_code
        )

    def program(self, name: str) -> Path:
        where = str(self.cwd / name) if os.sep in name else name
        if not (found := shutil.which(where, path=self.env.get("PATH"))):
            raise AgentError(
                f"The check cannot run: there is no program {name!r}.", "verifier_error"
            )
        return self.cwd / found
