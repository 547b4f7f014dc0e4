"""One run's hold on a folder, from taking its turn to keeping or undoing its edits."""

import atexit
import posixpath
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from claude_flow._files import state_dir
from claude_flow._fork import PerProcess
from claude_flow.errors import AgentError
from claude_flow.process.deadline import Cancellation, Deadline
from claude_flow.workspace import history
from claude_flow.workspace.history import Undone
from claude_flow.workspace.journal import Journal, Version
from claude_flow.workspace.protection import Protection
from claude_flow.workspace.tree import Tree
from claude_flow.workspace.view import View
from claude_flow.workspace.watch import Watch

_EXIT_WAIT_SECONDS = 10
_open = PerProcess(dict[threading.Event, Cancellation])
"""The runs that hold a folder: the event that each sets as it ends, and how to end it."""


@dataclass
class Workspace:
    root: Path
    commands: Sequence[Sequence[str]] | None
    """The checks that are commands. None for a run with no check of any kind."""
    protect: Sequence[str] = ()
    allow_edit: Sequence[str] = ()
    withheld: Sequence[Path] = ()
    """Our own files, such as the memory, in case they lie in the folder."""

    warnings: list[str] = field(default_factory=list)
    keeps_edits: bool = False
    """Set by the run when it has succeeded. However else it ends, its edits are undone."""
    undone: Undone = field(default_factory=Undone)

    # These exist once the folder has been opened.
    view: View = field(init=False)
    protection: Protection = field(init=False)
    watch: Watch = field(init=False)
    journal: Journal = field(init=False)

    @contextmanager
    def opened(self, deadline: Deadline) -> Iterator[None]:
        """Raises `AgentError` if the folder cannot be used, or its turn does not come in time."""
        try:
            with self._held(deadline):
                yield
        except BrokenPipeError:  # The reader of our own output has left.
            raise
        except OSError as error:
            raise AgentError(f"The workspace cannot be used: {error}", "workspace") from error

    @contextmanager
    def _held(self, deadline: Deadline) -> Iterator[None]:
        with history.turn(self.root, deadline) as is_inner, _awaited_at_exit(deadline.cancel):
            if killed := None if is_inner else history.recover(self.root, keep_committed=True):
                self.warnings += [_killed_notice(killed), *killed.left]
            self.journal = history.new_journal(self.root)
            self._take_stock()
            try:
                yield
            finally:
                self._close()

    def _take_stock(self) -> None:
        tree = Tree(self.root)
        revealed = {posixpath.normpath(each) for each in self.allow_edit}
        self.view = View(tree, revealed, [state_dir(), *self.withheld])
        self.protection = Protection(
            tree, tree.files(), self.commands, self.protect, self.allow_edit
        )
        self.watch = Watch(tree, self.protection, self.journal)

    @property
    def has_changes(self) -> bool:
        return hasattr(self, "journal") and bool(self.journal.changed())

    @property
    def left_changed(self) -> list[str]:
        return sorted(self.journal.left) if hasattr(self, "journal") else []

    def newly_holding(self, pattern: re.Pattern[bytes]) -> list[str]:
        """The files, but for tests and those in `allow_edit`, that the run gave more matches."""
        journal, protection = self.journal, self.protection

        def matches(version: Version | None) -> int:
            return len(pattern.findall(journal.content(version)))

        return [
            name
            for name, edit in journal.record.edits.items()
            if not (protection.is_test(name) or protection.is_lifted(name))
            and matches(edit.after) > matches(edit.first)
        ]

    def versions(self) -> Iterator[tuple[str, bytes | None, bytes | None]]:
        """Each changed file's name, and its bytes before and after. None is for no file."""
        for name in self.journal.changed():
            edit = self.journal.record.edits[name]
            first, after = (
                self.journal.content(each) if each else None for each in (edit.first, edit.after)
            )
            yield name, first, after

    def changes(self) -> str:
        """The run's edits as a unified diff."""
        try:
            return self.journal.diff().decode(errors="replace") if self.has_changes else ""
        except (OSError, AgentError) as error:
            self.warnings.append(f"The diff could not be made: {error}")
            return ""

    def _close(self) -> None:
        self.warnings += self.watch.warnings
        try:
            if self.keeps_edits:
                self.journal.finish()
        except OSError:
            self.keeps_edits = False  # Or the next run would take this one for a killed one.
            raise
        finally:
            if not self.keeps_edits:
                self.undone = history.take_back(self.journal)
                self.warnings += self.undone.left
            history.close(self.journal)


def _killed_notice(killed: Undone) -> str:
    saved = f", and saved in {killed.patch}" if killed.patch else ""
    names = ", ".join(killed.restored) or "no file"
    return f"An earlier run here did not finish. Its edits to {names} were undone first{saved}."


@contextmanager
def _awaited_at_exit(cancel: Cancellation) -> Iterator[None]:
    ended = threading.Event()
    _open.get()[ended] = cancel
    try:
        yield
    finally:
        del _open.get()[ended]
        ended.set()


@atexit.register
def _end_runs() -> None:
    """Async runs and streams are on threads that Python would drop at exit, edits and all."""
    runs = _open.get().copy()
    for cancel in runs.values():
        cancel.set()
    for ended in runs:
        ended.wait(_EXIT_WAIT_SECONDS)
