"""Asking git about a folder, whether or not that folder is in a repository."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from claude_flow._files import state_dir
from claude_flow.errors import AgentError

_SECONDS = 120
_SETTINGS = ("-c", "core.fsmonitor=false", "-c", "core.quotePath=false", "-c", "color.ui=false")


def run(
    args: Sequence[str],
    cwd: Path,
    *,
    ok: Sequence[int] = (0,),
    stdin: bytes = b"",
    stdout: IO[bytes] | None = None,
    variables: Mapping[str, str] | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Raises `AgentError` unless git exits with one of `ok`."""
    # Inside a git hook, these would point git at another index or repository.
    steering = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_DIFF_OPTS")
    env = {name: value for name, value in os.environ.items() if name not in steering}
    try:
        done = subprocess.run(
            ["git", *_SETTINGS, *args],
            cwd=cwd,
            env=env | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"} | dict(variables or {}),
            input=stdin,
            stdout=stdout or subprocess.PIPE,
            stderr=subprocess.PIPE,
            timeout=_SECONDS,
            start_new_session=True,  # So that a second Ctrl-C cannot end it while we clean up.
        )
    except FileNotFoundError:
        raise AgentError("This needs git, which is not on PATH.", "not_installed") from None
    except subprocess.TimeoutExpired:
        raise AgentError(f"git took over {_SECONDS} s in {cwd}.", "workspace") from None
    if done.returncode not in ok:
        said = done.stderr.decode(errors="replace").strip()
        raise AgentError(f"git failed in {cwd}: {said}", "workspace")
    return done


class Git:
    """git in one folder. The repository is chosen once, so a `.git` made later is not obeyed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.top = folder
        """The repository's root. Outside one, or in a folder that it ignores, the folder."""
        self.store: Path | None = None
        """The repository's own files, which a linked worktree keeps elsewhere."""
        asked = ["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"]
        found = run(asked, folder, ok=(0, 128))
        if found.returncode == 0:
            top, own, common = os.fsdecode(found.stdout).splitlines()
            if Path(top) == folder or not _is_ignored(folder):
                self.top, self.store = Path(top), (folder / common).resolve()
        own = own if self.store else str(_empty_repository())
        self._where = [f"--git-dir={own}", f"--work-tree={self.top}"]

    def output(self, *args: str, ok: Sequence[int] = (0,)) -> bytes:
        return run([*self._where, *args], self.folder, ok=ok).stdout

    def names(self, command: str, *args: str, ok: Sequence[int] = (0,)) -> list[str]:
        """What a command lists, each relative to the folder."""
        return _names(self.output(command, "-z", *args, ok=ok))

    def grep(self, *args: str, ok: Sequence[int]) -> list[str]:
        """The same for `grep`. It writes each name apart, which through a pipe doubles its time."""
        with TemporaryFile() as file:
            run([*self._where, "grep", "-z", *args], self.folder, ok=ok, stdout=file)
            file.seek(0)
            return _names(file.read())


def _names(listed: bytes) -> list[str]:
    return os.fsdecode(listed).split("\0")[:-1]


def _is_ignored(folder: Path) -> bool:
    ignored = run(["check-ignore", "-q", f"./{folder.name}/"], folder.parent, ok=(0, 1, 128))
    return ignored.returncode == 0


def _empty_repository() -> Path:
    """With this, git lists a plain folder as it would a repository that tracks nothing."""
    empty = state_dir() / "empty.git"
    if not (empty / "refs").exists():
        (empty / "objects").mkdir(parents=True, exist_ok=True)
        (empty / "HEAD").write_text("ref: refs/heads/main\n")
        (empty / "refs").mkdir(exist_ok=True)
    return empty
