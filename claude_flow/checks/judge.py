"""Judging an attempt by the caller's checks. Every one of them must pass."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from claude_flow.agentic_flow.access import redact
from claude_flow.checks import pytest_report
from claude_flow.checks.commands import Commands, Ran
from claude_flow.errors import AgentError
from claude_flow.hooks import settle
from claude_flow.memory.search.text import clip
from claude_flow.options import Check, Verifier
from claude_flow.process.deadline import Deadline
from claude_flow.result import AgentExecutionResult
from claude_flow.workspace import scripts

_FEEDBACK_LIMIT, _FEEDBACK_IN_A_TOOL = 100_000, 4000
_SANDBOX_HINT = (
    "It ran in a sandbox. If it needs more, pass --allow-read, --allow-write, --allow-env or "
    "--allow-network, or else --no-sandbox."
)
_MAY_BE_THE_SANDBOX = re.compile(
    r"(?i)permi(?:ssion|tted)|read-only|no such file|not ?found|no module|network|connect|resol[uv]"
    r"|environ|KeyError|not set|\bE(?:ACCES|ROFS|NOENT|CONN|AI_)"
)
_SKIPS = re.compile(rb"(?i)skip|xfail")
_EXITS_WELL = re.compile(rb"(?i)exit\s*\(\s*(?:0|EXIT_SUCCESS)?\s*\)|SystemExit|exitCode\s*=\s*0")


class Verdict(NamedTuple):
    passed: bool
    feedback: str = ""
    is_idle: bool = False
    """It passed, but would have without the run: nothing changed, and the answer did not matter."""


class Judge:
    def __init__(self, checks: Sequence[Check], commands: Commands) -> None:
        self.checks, self._commands, self._workspace = checks, commands, commands.workspace
        self._args = [each for each in checks if not callable(each)]
        self._at_first: list[Ran] = []

    @property
    def tools(self) -> list[Callable[..., object]]:
        return [self.run_check] if self._workspace and self._args else []

    @contextmanager
    def opened(self, deadline: Deadline) -> Iterator[Verdict | None]:
        """In a workspace, runs the commands on the files as they are, and gives their verdict.

        Raises `AgentError` for one that cannot run.
        """
        self._deadline = deadline
        if not (self._workspace and self._args):
            yield None
            return
        with self._commands.prepared(self._args):
            self._refuse_missing_scripts()
            with self._workspace.watch.learning(confined=bool(self._commands.sandbox)):
                self._at_first = [self._commands.run(args, "", deadline) for args in self._args]
            for args, ran in zip(self._args, self._at_first, strict=True):
                if ran.could_not_start:
                    hint = f"\n{_SANDBOX_HINT}" if self._commands.sandbox else ""
                    said = f"`{shlex.join(args)}` cannot run: {clip(ran.output, 1000)}{hint}"
                    raise AgentError(f"The check {said}", "verifier_error")
                self._workspace.protection.add_tests(
                    case.file for case in ran.tests or () if case.is_function
                )
                self._workspace.protection.add_assertions("" if ran.passed else ran.output)
            yield self._combined(self._at_first)

    def verdict(self, candidate: Callable[[], AgentExecutionResult], answer: str) -> Verdict:
        """Raises `AgentError` if a check itself could not be made."""
        try:
            verdict = self._all(answer, candidate)
            if verdict.passed and self._is_idle():
                return verdict._replace(is_idle=True)
        except Exception as error:
            if stopped := self._deadline.reached():
                raise AgentError(self._deadline.describe(stopped), stopped) from None
            message = f"The check could not be made: {type(error).__name__}: {error}"
            raise AgentError(redact(message, self._commands.env), "verifier_error") from error
        return verdict

    def run_check(self) -> str:
        """Run the check on the files as they are now."""
        passed, feedback, _ = self._all("", None)
        if passed:
            return "The check passes."
        return f"The check fails:\n{clip(feedback, _FEEDBACK_IN_A_TOOL)}"

    def advice(self) -> str | None:
        """For the user of a run that failed: what the sandbox or the time limit may have caused."""
        if any(ran.was_stopped for ran in self._at_first):
            return (
                "The check ran out of time before any edit. If it is slow, raise --check-timeout."
            )
        is_suspect = self._commands.sandbox and any(
            not ran.passed and _MAY_BE_THE_SANDBOX.search(ran.output) for ran in self._at_first
        )
        return f"The check failed before any edit, too. {_SANDBOX_HINT}" if is_suspect else None

    def _all(self, answer: str, candidate: Callable[[], AgentExecutionResult] | None) -> Verdict:
        """The commands first. Functions need a result, so without `candidate` they are left out."""
        outcomes: list[Ran] = []
        tampered: dict[str, str] = {}
        if self._args:
            with self._watching(tampered, confined=bool(self._commands.sandbox)):
                outcomes += [self._by_command(at, answer) for at in range(len(self._args))]
        if candidate and (functions := [each for each in self.checks if callable(each)]):
            with self._watching(tampered, confined=False):
                outcomes += [_by_function(each, candidate(), self._deadline) for each in functions]
        if tampered:
            names = "; ".join(f"{name} ({why})" for name, why in list(tampered.items())[:10])
            return Verdict(False, f"Protected files were changed while the check ran: {names}.")
        return self._combined(outcomes)

    def _by_command(self, position: int, answer: str) -> Ran:
        args = self._args[position]
        ran = self._commands.run(args, answer, self._deadline)
        if not (ran.passed and self._workspace):
            return ran
        if not self._at_first[position].tests:
            return ran if self._at_first[position].passed else self._unless_it_exits(ran)
        protection, root = self._workspace.protection, self._workspace.root
        before = [
            case
            for case in self._at_first[position].tests or ()
            if not protection.is_lifted(case.file)
        ]
        is_whole = any(Path(word).name == "pytest" for word in args)
        skips = bool(self._workspace.newly_holding(_SKIPS))
        problem = pytest_report.evasion(before, ran.tests, is_whole=is_whole, code_may_skip=skips)
        added = [
            root / name for name in self._workspace.journal.added() if protection.is_test(name)
        ]
        added = [path for path in added if path.suffix == ".py" and "test" in path.stem]
        if added and not problem and any(case.outcome == "failed" for case in before):
            alone = self._commands.run(args, answer, self._deadline, ignored=added)
            problem = pytest_report.still_failing(before, alone.tests)
        return Ran(False, problem) if problem else ran

    def _unless_it_exits(self, ran: Ran) -> Ran:
        """With no report of the tests, a new way to exit with 0 may be all that made it pass."""
        assert self._workspace
        if not (names := self._workspace.newly_holding(_EXITS_WELL)):
            return ran
        return Ran(
            False,
            f"{names[0]} now exits with 0, which could end the check before its tests. Fix the "
            f"code without that. `--allow-edit {shlex.quote(names[0])}` would allow it.",
        )

    def _is_idle(self) -> bool:
        if not self._workspace or self._workspace.has_changes or len(self._args) < len(self.checks):
            return False
        # A check that failed at first may judge the answer, or may only be unreliable.
        return all(ran.passed for ran in self._at_first) or self._all("", None).passed

    def _combined(self, outcomes: Sequence[Ran]) -> Verdict:
        said = [
            f"$ {shlex.join(self._args[at])}\n{ran.output}"
            if len(outcomes) > 1 and at < len(self._args)
            else ran.output
            for at, ran in enumerate(outcomes)
            if not ran.passed
        ]
        feedback = redact("\n\n".join(said), self._commands.env).strip()
        return Verdict(not said, clip(feedback, _FEEDBACK_LIMIT))

    @contextmanager
    def _watching(self, tampered: dict[str, str], *, confined: bool) -> Iterator[None]:
        with (
            self._workspace.watch.watching(confined=confined) if self._workspace else nullcontext()
        ):
            yield
        tampered |= self._workspace.watch.tampered if self._workspace else {}

    def _refuse_missing_scripts(self) -> None:
        assert self._workspace
        root, protection = self._workspace.root, self._workspace.protection
        for args in self._args:
            name = scripts.run_by(args, root)
            if name and not (root / name).exists() and protection.reason(name):
                raise AgentError(
                    f"The check cannot run: there is no {name}. If the model is to write it, pass "
                    f"`--allow-edit {shlex.quote(name)}` (allow_edit).",
                    "verifier_error",
                )


def _by_function(verify: Verifier, result: AgentExecutionResult, deadline: Deadline) -> Ran:
    verdict: object = settle(verify(result), deadline)
    match verdict:
        case bool():
            return Ran(verdict, "")
        case (bool(passed), feedback):
            return Ran(passed, str(feedback or "").encode(errors="replace").decode())
    raise TypeError(f"verify must return a bool or (bool, feedback), not {type(verdict).__name__}")
