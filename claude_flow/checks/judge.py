"""The one judge of an attempt: its shape, then the rules and the caller's checks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from claude_flow._text import clip
from claude_flow.agentic_flow.access import redact
from claude_flow.checks import rulebook
from claude_flow.checks.commands import Commands
from claude_flow.checks.findings import Finding, tampering
from claude_flow.checks.json_answer import as_json
from claude_flow.checks.rulebook import Rulebook
from claude_flow.checks.shapes import OutputShape
from claude_flow.checks.verifying import Checks
from claude_flow.errors import AgentError, Failure
from claude_flow.memory.rules import matching
from claude_flow.memory.runs.feedback import gist_of
from claude_flow.options import Check
from claude_flow.process.deadline import Deadline
from claude_flow.result import AgentExecutionResult, Checked
from claude_flow.settings.location import project_root
from claude_flow.views import Memory

_FEEDBACK_IN_A_TOOL = 4000


class Judgement(NamedTuple):
    """With no findings, the answer is accepted."""

    output: str = ""
    parsed: Any = None
    findings: Sequence[Finding] = ()
    verified: bool | None = None
    """Whether it passed, if the caller has checks and they had something to judge."""
    is_idle: bool = False
    """It passed, but would have without the run: nothing changed, and the answer did not matter."""
    met_rules: bool = False
    """It had the shape to be put to the rules at all."""

    @property
    def failure(self) -> Failure | None:
        said = "\n\n".join(each.message for each in self.findings)
        return Failure(self.findings[0].kind, said) if self.findings else None

    @property
    def rules_broken(self) -> list[str]:
        return [each.rule for each in self.findings if each.rule]

    @property
    def kept_rules(self) -> bool:
        return self.met_rules and not self.rules_broken


class Judge:
    def __init__(
        self,
        checks: Sequence[Check],
        commands: Commands,
        shape: OutputShape | None,
        wants_json: bool,
    ) -> None:
        self.checks, self.wants_json = Checks(checks, commands), wants_json
        self._commands, self._workspace, self._shape = commands, commands.workspace, shape
        self._book = Rulebook([])

    @property
    def tools(self) -> list[Callable[..., object]]:
        return [self.run_check] if self._workspace and self.checks.args else []

    @property
    def rules(self) -> list[Memory]:
        """Those that it enforces."""
        return self._book.rules

    @property
    def warnings(self) -> list[str]:
        return self._book.warnings

    def enforce(self, rules: Sequence[Memory]) -> None:
        """Before the workspace opens, which puts what their commands need out of reach."""
        self._book = Rulebook(rules, has_files=bool(self._workspace))
        if self._workspace and (commands := [each.check for each in self._book.with_commands]):
            self._workspace.commands = [*(self._workspace.commands or ()), *commands]

    @contextmanager
    def opened(self, deadline: Deadline) -> Iterator[Checked | None]:
        """In a workspace, runs the commands on the files as they are, and gives the verdict.

        Raises `AgentError` for a command that cannot run.
        """
        self._deadline, own, of_rules = deadline, self.checks.args, self._book.with_commands
        commands = [*own, *(each.check for each in of_rules)]
        if not (self._workspace and commands):
            for rule in of_rules:
                self._commands.program(rule.check[0])
            yield None
            return
        with self._commands.prepared(commands):
            self.checks.refuse_missing_scripts()
            at_first = self._commands.run_first(commands, deadline)
            self._book.at_first = {
                r.id: ran for r, ran in zip(of_rules, at_first[len(own) :], strict=True)
            }
            found = self.checks.begin(at_first[: len(own)])
            said = found.message if found else ""
            yield (
                Checked(attempt=0, passed=not found, feedback=said, summary=gist_of(said))
                if own
                else None
            )

    def judge(
        self, answer: str, result_of: Callable[[Judgement], AgentExecutionResult]
    ) -> Judgement:
        """Raises `AgentError` if a check itself could not be made."""
        try:
            answer = as_json(answer) if self.wants_json else answer
            shaped = Judgement(answer, self._shape.parse(answer) if self._shape else None)
        except AgentError as error:
            if error.kind != "invalid_output":
                raise
            return Judgement(answer, findings=[Finding(error.kind, str(error), str(error))])
        try:
            found = self._findings(answer, partial(result_of, shaped))
            has_checks = bool(self.checks.args or self.checks.functions)
            is_idle = has_checks and not found and self.checks.would_pass_anyway(self._deadline)
        except Exception as error:
            if stopped := self._deadline.reached():
                raise AgentError(self._deadline.describe(stopped), stopped) from None
            message = f"The check could not be made: {type(error).__name__}: {error}"
            raise AgentError(redact(message, self._commands.env), "verifier_error") from error
        verified = not found if has_checks and not is_idle else None
        return Judgement(answer, shaped.parsed, found, verified, is_idle, met_rules=True)

    def run_check(self) -> str:
        """Run the check on the files as they are now."""
        said = Judgement(findings=self._findings("", None)).failure
        return (
            f"The check fails:\n{clip(said.message, _FEEDBACK_IN_A_TOOL)}"
            if said
            else "The check passes."
        )

    def _findings(
        self, answer: str, candidate: Callable[[], AgentExecutionResult] | None
    ) -> list[Finding]:
        """The patterns come last, since a command may itself change the files."""
        by_checks = self.checks.finding(answer, candidate, self._deadline)
        breaches, tampered = list[matching.Breach](), dict[str, str]()
        if self._book.with_commands:
            with self._commands.watching(tampered):
                names = [name for name, *_ in self._versions()]
                breaches = self._book.by_commands(self._commands, answer, names, self._deadline)
        if self.rules and (versions := self._versions()):
            breaches += self._book.in_changes(matching.changes(versions))
        elif self.rules and candidate:
            breaches += self._book.in_answer(matching.Answer(answer))
        return [*rulebook.findings(breaches), *filter(None, [tampering(tampered), by_checks])]

    def _versions(self) -> list[tuple[str, bytes | None, bytes | None]]:
        """By their names from the project's root, as a rule's `paths` are."""
        if not (workspace := self._workspace):
            return []
        folder = workspace.root.relative_to(project_root(workspace.root))
        return [((folder / name).as_posix(), old, new) for name, old, new in workspace.versions()]
