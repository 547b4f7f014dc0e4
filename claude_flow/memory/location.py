"""Which file is the database."""

import os
from collections.abc import Mapping
from pathlib import Path

from claude_flow._files import StrPath

DEFAULT = ".swarm/memory.db"
IN_MEMORY = Path(":memory:")


def locate(
    path: StrPath | None,
    *,
    setting: str = DEFAULT,
    cwd: Path | None = None,
    env: Mapping[str, str] = os.environ,
) -> Path:
    """This path, else `CLAUDE_FLOW_DB_PATH`, else the setting.

    A relative setting names the nearest existing file up to the repository root, or a new one at
    that root. Outside a repository it starts from the working folder.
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
            return nearest or folder / relative
    return cwd / relative


def _expand(path: StrPath) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (`Path` raises for an unknown `~name`)
