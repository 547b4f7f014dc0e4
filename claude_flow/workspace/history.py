"""The journals of a folder's runs: taking turns, noticing a killed run, and undoing the last."""

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import Field

from claude_flow._files import StrPath, state_dir
from claude_flow._model import Model
from claude_flow.errors import AgentError, InvalidInputError
from claude_flow.process.deadline import Deadline
from claude_flow.process.git import Git
from claude_flow.workspace.journal import Journal
from claude_flow.workspace.watch import Watch

_KEPT_RUNS = 20
_POLL_SECONDS = 0.1
_UNDO_WAIT_SECONDS = 10


class Undone(Model):
    """What undoing a run did."""

    restored: list[str] = Field(default_factory=list)
    """The files that are as they were before the run."""
    left: list[str] = Field(default_factory=list)
    """A sentence for each file that is not."""
    patch: str | None = None
    """A file that holds the run's edits, for `git apply`."""


@contextmanager
def turn(root: Path, deadline: Deadline) -> Iterator[bool]:
    """Runs in one repository take turns, or each would check and undo the other's edits.

    Gives whether this thread has the turn already, as it does for a run made by a run's check.
    """
    file = _folder(Git(root).top) / "lock"
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file, is_singleton=True)
    is_inner = lock.is_locked
    while True:
        with suppress(Timeout):
            lock.acquire(timeout=_POLL_SECONDS)
            break
        if stopped := deadline.reached():
            raise AgentError(f"{deadline.describe(stopped)} Another run is using {root}.", stopped)
    try:
        yield is_inner
    finally:
        lock.release()


def new_journal(root: Path) -> Journal:
    for old in _journals(root)[:-_KEPT_RUNS]:
        shutil.rmtree(old.folder, ignore_errors=True)
    return Journal(root, _folder(root) / f"run-{time.time_ns()}")


def close(journal: Journal) -> None:
    """Keep only what a person may come back for."""
    with suppress(OSError):
        journal.tidy()
        (journal.folder / "copies").rmdir()
    with suppress(OSError):
        journal.folder.rmdir()


def take_back(journal: Journal) -> Undone:
    """Undo a run, and save its edits so that what was paid for is not lost."""
    restored, patch = journal.undo(), journal.folder / "changes.patch"
    left = [f"{name} {why}." for name, why in journal.left.items()]
    with suppress(OSError, AgentError):  # The disk is full.
        if diff := journal.diff():
            patch.write_bytes(diff)
            return Undone(restored=restored, left=left, patch=str(patch))
    return Undone(restored=restored, left=left)


def recover(root: Path, *, keep_committed: bool = False) -> Undone | None:
    """Undo the last run if it was killed. The caller has the turn."""
    last = next(reversed(_journals(root)), None)
    if last is None or last.record.state != "running":
        return None
    warnings = Watch.recover(last)
    for name in _committed_since(last) if keep_committed else ():
        last.record.edits.pop(name, None)
    undone = take_back(last)
    undone.left += warnings
    close(last)
    return undone if undone.restored or undone.left else None


def undo(workspace: StrPath = ".") -> Undone:
    """Put back the edits of the last run that made any, whether it finished or was killed.

    A file that has been changed since is left as it is, and named in `left`.

    Args:
        workspace: The folder that the run was given, or one inside it in the same repository.
    """
    if not (given := Path(workspace).resolve()).is_dir():
        raise InvalidInputError(f"workspace: {given} is not a folder.")
    top = Git(given).top
    around = (each for each in (given, *given.parents) if each.is_relative_to(top))
    root = next(filter(_journals, around), given)
    with turn(root, Deadline(_UNDO_WAIT_SECONDS)):
        if killed := recover(root):
            return killed
        last = next((each for each in reversed(_journals(root)) if each.record.edits), None)
        return take_back(last) if last and last.is_in_place() else Undone()


def _committed_since(journal: Journal) -> list[str]:
    """The files that a person has made their own since the run began."""
    began = int(journal.folder.name.removeprefix("run-")) // 10**9
    since = [f"--since=@{began + 1}", "--name-only", "--relative", "--no-renames", "--format="]
    return Git(journal.root).names("log", *since, ok=(0, 128))


def _journals(root: Path) -> list[Journal]:
    """Oldest first."""
    return [Journal(root, folder) for folder in sorted(_folder(root).glob("run-*"))]


def _folder(root: Path) -> Path:
    return state_dir() / "workspaces" / hashlib.sha256(bytes(root)).hexdigest()[:16]
