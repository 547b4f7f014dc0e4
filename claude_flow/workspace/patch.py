"""Changes as a unified diff that `git apply` reads. git makes it, and is quick on any rewrite."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from claude_flow.process import git

Side = tuple[Path, int | None] | None
"""A copy of a file's content, and the file's mode. None where there is no file."""


def between(changes: Mapping[str, tuple[Side, Side]]) -> bytes:
    if not changes:
        return b""
    with TemporaryDirectory(prefix="claude-flow-") as scratch:
        for position, prefix in enumerate("ab"):
            Path(scratch, prefix).mkdir()
            for name, sides in changes.items():
                if side := sides[position]:
                    file = Path(scratch, prefix, name)
                    file.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(side[0], file)
                    file.chmod(0o700 if (side[1] or 0) & 0o100 else 0o600)
        args = ["diff", "--no-index", "--no-prefix", "--no-renames", "--no-ext-diff", "--binary"]
        plain = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        return git.run([*args, "a", "b"], Path(scratch), ok=(0, 1), variables=plain).stdout
