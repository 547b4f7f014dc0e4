"""Which file is the database."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from claude_flow._files import StrPath
from claude_flow.errors import InvalidInputError

DEFAULT = ".swarm/memory.db"
IN_MEMORY = Path(":memory:")

_URL = re.compile(r"[A-Za-z][\w+.-]+:/")  # `Path` makes one slash of two.


def locate(
    path: StrPath | None,
    *,
    setting: str = DEFAULT,
    cwd: Path | None = None,
    env: Mapping[str, str] = os.environ,
) -> Path:
    """This path, else `CLAUDE_FLOW_DB_PATH`, else the setting.

    A relative setting names the nearest existing file up to the repository root, or a new one at
    that root. A git worktree with none shares that of its repository. Outside a repository it
    starts from the working folder.
    """
    if str(path) == ":memory:":
        return IN_MEMORY
    cwd = cwd or Path.cwd()
    if chosen := path or env.get("CLAUDE_FLOW_DB_PATH"):
        return cwd / _expand(chosen)
    relative = _expand(setting)
    nearest = None
    for folder in (cwd, *cwd.parents):
        if nearest is None and os.access(folder / relative, os.F_OK):
            nearest = folder / relative
        if os.access(folder / ".git", os.F_OK):
            return nearest or _main_worktree(folder) / relative
    return cwd / relative


def _main_worktree(root: Path) -> Path:
    """The root that this checkout's repository has. For a bare repository, its own folder."""
    try:
        own = root / (root / ".git").read_text().removeprefix("gitdir:").strip()
        common = (own / (own / "commondir").read_text().strip()).resolve()
    except (OSError, ValueError):  # It is the main worktree, or a submodule.
        return root
    return common.parent if common.name == ".git" else common


def refuse_url(path: StrPath) -> None:
    if _URL.match(os.fspath(path)):
        raise InvalidInputError(
            "The memory database is a local file, so it cannot be a URL. To share it through "
            "PostgreSQL, run `claude-flow agent memory sync URL`."
        )


def _expand(path: StrPath) -> Path:
    refuse_url(path)
    return Path(os.path.expanduser(path))  # noqa: PTH111 (`Path` raises for an unknown `~name`)
