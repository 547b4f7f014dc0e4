"""What the person at this machine has approved. Nothing that comes with a clone can write here."""

import hashlib
from pathlib import Path
from typing import Literal

from claude_flow._files import state_dir
from claude_flow.errors import AgentError
from claude_flow.process import git

Subject = Literal["endpoint", "plain-http", "memory", "command"]


def approve(subject: Subject, *what: object) -> None:
    record = _record(subject, what)
    record.parent.mkdir(exist_ok=True)
    record.touch()


def is_approved(subject: Subject, *what: object) -> bool:
    try:
        return _record(subject, what).exists()
    except OSError:  # There is no home folder to keep approvals in.
        return False


def is_tracked(path: Path, *, with_side_files: bool = False) -> bool | None:
    """Whether git tracks the file, so that a clone brings it. None outside a repository."""
    if not any((folder / ".git").exists() for folder in path.parents):
        return None
    suffixes = ("", "-wal", "-shm", "-lock", "-journal") if with_side_files else ("",)
    try:
        names = [f":(literal,icase){path.name}{suffix}" for suffix in suffixes]
        # Listing runs nothing, so it is safe in a repository that another user owns.
        listed = git.run(["-c", "safe.directory=*", "ls-files", "--", *names], path.parent)
    except AgentError:
        return None
    return bool(listed.stdout)


def _record(subject: Subject, what: tuple[object, ...]) -> Path:
    text = "\0".join(map(str, what)).encode(errors="surrogateescape")
    return state_dir() / "approved" / f"{subject}-{hashlib.sha256(text).hexdigest()}"
