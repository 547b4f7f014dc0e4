"""The caller's checks. Every one must pass, and not because the model has dodged it."""

import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

from claude_flow._text import clip
from claude_flow.agentic_flow.access import redact
from claude_flow.checks import pytest_report
from claude_flow.checks.commands import SANDBOX_HINT, Commands, Ran
from claude_flow.checks.findings import Finding, tampering
from claude_flow.errors import AgentError
from claude_flow.hooks import settle
from claude_flow.memory.runs.feedback import gist_of, is_output
from claude_flow.options import Check, Verifier
from claude_flow.process.deadline import Deadline
from claude_flow.result import AgentExecutionResult
from claude_flow.workspace import scripts

_FEEDBACK_LIMIT = 100_000
_MAY_BE_THE_SANDBOX = re.compile(
    r"(?i)permi(?:ssion|tted)|read-only|no such file|not ?found|no module|network|connect|resol[uv]"
    r"|environ|KeyError|not set|\bE(?:ACCES|ROFS|NOENT|CONN|AI_)"
)
_SKIPS = re.compile(rb"(?i)skip|xfail")
_SKIPS_A_TEST = re.compile(
    rb"pytest\W{1,4}(?:skip|xfail|importorskip)\b|pytest import [^\n]*\b(?:skip|xfail)|SkipTest"
)
_EXITS_WELL = re.compile(rb"(?i)exit\s*\(\s*(?:0|EXIT_SUCCESS)?\s*\)|SystemExit|exitCode\s*=\s*0")


class Checks:
    def __init__(self, checks: Sequence[Check], commands: Commands) -> None:
        self.args = [each for each in checks if not callable(each)]
        self.functions = [each for each in checks if callable(each)]
        self._commands, self._workspace = commands, commands.workspace
        self._at_first: list[Ran] = []

    def begin(self, at_first: list[Ran]) -> Finding | None:
        """With what each command made of the workspace as it was found."""
        assert self._workspace
        self._at_first, protection = at_first, self._workspace.protection
        for ran in at_first:
            protection.add_tests(case.file for case in ran.tests or () if case.is_function)
            protection.add_assertions("" if ran.passed else ran.untrimmed)
        return self._combined(at_first)

    def finding(
        self, answer: str, candidate: Callable[[], AgentExecutionResult] | None, deadline: Deadline
    ) -> Finding | None:
        """The commands first. Functions need a result, so without `candidate` they are left out."""
        outcomes: list[Ran] = []
        tampered: dict[str, str] = {}
        if self.args:
            with self._commands.watching(tampered):
                outcomes += [self._by_command(at, answer, deadline) for at in range(len(self.args))]
        if candidate and self.functions:
            with self._commands.watching(tampered, is_ours=False):
                outcomes += [_by_function(each, candidate(), deadline) for each in self.functions]
        return tampering(tampered) or self._combined(outcomes)

    def would_pass_anyway(self, deadline: Deadline) -> bool:
        """Whether nothing has changed, and the answer does not matter."""
        if not self._workspace or self._workspace.has_changes or self.functions:
            return False
        # A check that failed at first may judge the answer, or may only be unreliable.
        return all(ran.passed for ran in self._at_first) or not self.finding("", None, deadline)

    def advice(self) -> str | None:
        """For the user of a run that failed: what the sandbox or the time limit may have caused."""
        if any(ran.was_stopped for ran in self._at_first):
            return (
                "The check ran out of time before any edit. If it is slow, raise --check-timeout."
            )
        is_suspect = self._commands.sandbox and any(
            not ran.passed and _MAY_BE_THE_SANDBOX.search(ran.output) for ran in self._at_first
        )
        return f"The check failed before any edit, too. {SANDBOX_HINT}" if is_suspect else None

    def _by_command(self, position: int, answer: str, deadline: Deadline) -> Ran:
        args = self.args[position]
        ran = self._commands.run(args, answer, deadline)
        if not (ran.passed and self._workspace):
            return ran
        if not self._at_first[position].tests:
            had_passed = self._at_first[position].passed
            problem = None if had_passed else self._new_exit() or self._new_skip()
            return Ran(False, problem, is_ours=True) if problem else ran
        protection, root = self._workspace.protection, self._workspace.root
        before = [
            case
            for case in self._at_first[position].tests or ()
            if not protection.is_lifted(case.file)
        ]
        is_whole = any(Path(word).name == "pytest" for word in args)
        skips = bool(self._workspace.newly_holding(_SKIPS))
        problem = pytest_report.evasion(before, ran.tests, is_whole=is_whole, code_may_skip=skips)
        if not problem and any(case.outcome == "skipped" for case in ran.tests or ()):
            problem = self._new_skip()
        added = [
            root / name for name in self._workspace.journal.added() if protection.is_test(name)
        ]
        added = [path for path in added if path.suffix == ".py" and "test" in path.stem]
        if added and not problem and any(case.outcome == "failed" for case in before):
            alone = self._commands.run(args, answer, deadline, ignored=added)
            problem = pytest_report.still_failing(before, alone.tests)
        return Ran(False, problem, is_ours=True) if problem else ran

    def _new_exit(self) -> str | None:
        """With no report of the tests, a new way to exit with 0 may be all that made it pass."""
        harm = "exits with 0, which could end the check before its tests"
        return self._objection(_EXITS_WELL, harm)

    def _new_skip(self) -> str | None:
        """No report can tell a test's own skip from the code's, if the first run stopped short."""
        return self._objection(_SKIPS_A_TEST, "skips the test that calls it")

    def _objection(self, pattern: re.Pattern[bytes], harm: str) -> str | None:
        assert self._workspace
        if not (names := self._workspace.newly_holding(pattern)):
            return None
        return (
            f"{names[0]} now {harm}. Fix the code without that. "
            f"`--allow-edit {shlex.quote(names[0])}` would allow it."
        )

    def _combined(self, outcomes: Sequence[Ran]) -> Finding | None:
        said = [
            f"$ {shlex.join(self.args[at])}\n{ran.output}"
            if len(outcomes) > 1 and at < len(self.args)
            else ran.output
            for at, ran in enumerate(outcomes)
            if not ran.passed
        ]
        if not said:
            return None
        message = clip(redact("\n\n".join(said), self._commands.env).strip(), _FEEDBACK_LIMIT)
        if not message or all(ran.is_silent for ran in outcomes if not ran.passed):
            return Finding("verification", message or "The check rejected the answer.")
        is_advice = not (is_output(message) or any(ran.is_ours for ran in outcomes))
        feedback = gist_of(message) if self._workspace else message
        return Finding("verification", message, feedback, is_advice)

    def refuse_missing_scripts(self) -> None:
        assert self._workspace
        root, protection = self._workspace.root, self._workspace.protection
        for args in self.args:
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
