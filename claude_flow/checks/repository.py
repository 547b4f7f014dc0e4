"""The rules against a repository's changes, whoever made them. It needs no key and no Node."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from pydantic import Field

from claude_flow._files import StrPath
from claude_flow._model import Model
from claude_flow._text import headline
from claude_flow.checks.commands import Commands
from claude_flow.checks.rulebook import Rulebook, unapproved
from claude_flow.checks.sandbox.policy import Grants
from claude_flow.errors import AgentError
from claude_flow.memory.rules import files, matching
from claude_flow.memory.rules.matching import Answer, Breach
from claude_flow.memory.scrub import scrub_secrets
from claude_flow.process.deadline import Deadline
from claude_flow.views import Memory
from claude_flow.workspace.differences import Repository
from claude_flow.workspace.folder import Workspace

Contents = Mapping[str, bytes | None]

_COMMAND_SECONDS, _ALL_SECONDS = 120, 540


class Violation(Model):
    """`file` is empty, and `line` 0, where a command found it."""

    file: str
    line: int
    rule: str
    says: str
    text: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line or 1}: " if self.file else ""
        return f"{place}{headline(self.says, 300)} [{self.rule}]\n    {self.text}"


class ChangeReport(Model):
    """The changes are clean only if there are no `violations`, and nothing is `unchecked`."""

    files: int
    rules: int
    violations: list[Violation]
    unchecked: list[str] = Field(default_factory=list)


def check_changes(
    folder: StrPath = ".",
    *,
    base: str | None = None,
    staged: bool = False,
    rules_from: str | None = None,
    allow_commands: bool = False,
    more_rules: Sequence[Memory] = (),
) -> ChangeReport:
    """Apply a project's rule files to its changes. Raises a `ClaudeFlowError` if it cannot.

    Args:
        folder: Anywhere in the repository.
        base: Check all since the branch left this ref, and not only what is uncommitted.
        staged: Check the index, and not the working files.
        rules_from: Take the rule files from this ref, so that a change cannot relax them.
        allow_commands: Run the commands in rule files without anyone's approval.
        more_rules: Such as those of `ReasoningBank.rules_for`.
    """
    repository = Repository(Path(folder))
    if rules_from:
        names = repository.files_at(commit := repository.commit(rules_from), files.FOLDER)
        stored = repository.stored(commit, filter(files.is_rule_file, names), through_links=True)
        rules = files.parse_all(stored, repository.root)
    else:
        rules = files.rule_files(repository.root)
    for rule in rules:
        rule.check_approved |= allow_commands and bool(rule.check)
    since = repository.fork_point(base) if base else repository.head()
    changed = repository.changed(since, staged=staged)
    now = repository.stored("", changed) if staged else {n: repository.read(n) for n in changed}
    rules += more_rules
    report = judged(repository, rules, repository.stored(since, changed), now)
    if staged and report.files and any(r.check_approved for r in rules) and repository.unstaged():
        report.unchecked.append(
            "Commands see the working files, which differ from what is staged. Stash the rest."
        )
    return report


def check_text(text: str, rules: Sequence[Memory], path: str | None = None) -> list[Violation]:
    """What the rules' patterns make of an answer or, with `path`, of a new file of that name."""
    book, as_file = Rulebook(rules), [(path or "", None, text.encode())]
    return _violations(
        book.in_changes(matching.changes(as_file)) if path else book.in_answer(Answer(text))
    )


def judged(
    repository: Repository,
    rules: Sequence[Memory],
    before: Contents,
    now: Contents,
    *,
    confined: bool = False,
) -> ChangeReport:
    """With `confined`, commands run in the sandbox, since the code is a model's."""
    # A rule's own file holds its wrong examples.
    names = [
        each
        for each in now
        if now[each] != before[each] and not each.startswith(f"{files.FOLDER}/")
    ]
    book = Rulebook(rules)
    breaches = book.in_changes(matching.changes((n, before[n], now[n]) for n in names))
    unchecked = [
        unapproved(rule)
        for rule in rules
        if rule.check and not rule.check_approved and any(matching.covers(rule, n) for n in names)
    ]
    unchecked += [
        f"{name} is over the limit of 10 MB."
        for name in repository.too_large
        if any(matching.covers(rule, name) for rule in book.rules)
    ]
    try:
        breaches += (
            _by_commands(book, repository.root, names, confined)
            if names and book.with_commands
            else []
        )
    except (AgentError, OSError) as error:
        unchecked.append(f"A rule's command could not be run: {error}")
    return ChangeReport(
        files=len(names),
        rules=len(book.rules),
        violations=_violations(breaches),
        unchecked=unchecked,
    )


def _by_commands(book: Rulebook, root: Path, names: Sequence[str], confined: bool) -> list[Breach]:
    deadline, args = Deadline(_ALL_SECONDS), [each.check for each in book.with_commands]
    commands = Commands(dict(os.environ), root, None, _COMMAND_SECONDS)
    with ExitStack() as stack:
        if confined:  # Whatever they change is put back, too.
            commands.workspace, commands.grants = Workspace(root, args), Grants([], [], [], False)
            stack.enter_context(commands.workspace.opened(deadline))
            stack.enter_context(commands.prepared(args))
            stack.enter_context(commands.watching({}))
        return book.by_commands(commands, "", names, deadline)


def _violations(breaches: Sequence[Breach]) -> list[Violation]:
    return [
        Violation(
            file=each.file,
            line=each.line,
            rule=each.rule.id,
            says=each.rule.content,
            text=scrub_secrets(each.what),
        )
        for each in sorted(breaches, key=lambda each: (each.file, each.line))
    ]
