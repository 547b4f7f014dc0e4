"""A policy as bubblewrap's arguments: an empty root, with only the named paths mounted in it."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from claude_flow.checks.sandbox.policy import Policy

_Mount = tuple[Path, list[str]]


def arguments(policy: Policy, cwd: Path, home: Path, stand_ins: dict[Path, Path]) -> list[str]:
    """`stand_ins` gives, for each hidden file, what the command is to find in its place."""
    resolver = [Path("/etc/resolv.conf").resolve()] if policy.network else []
    mounts: list[_Mount] = [(each, ["--tmpfs", str(each)]) for each in (Path("/tmp"), home)]
    mounts = [each for each in mounts if each[0].parent != each[0]]
    shown = [*policy.readable, *policy.writable]
    mounts += _bound("--bind", policy.writable, shown)
    mounts += _bound("--ro-bind", [*policy.readable, *resolver], shown)
    emptied = []
    for path in dict.fromkeys(policy.hidden):
        real = path.resolve()  # A link cannot be mounted over.
        if real.is_file():
            mounts.append((real, ["--ro-bind", str(stand_ins[path]), str(real)]))
        elif real.is_dir():
            mounts.append((real, ["--tmpfs", str(real)]))
            emptied += ["--remount-ro", str(real)]
    mounts.sort(key=lambda mount: len(mount[0].parts))
    return [
        *("--unshare-all", *(["--share-net"] if policy.network else [])),
        *("--die-with-parent", "--cap-drop", "ALL", "--dev", "/dev", "--proc", "/proc"),
        *(word for _, words in mounts for word in words),
        *(*emptied, "--remount-ro", "/", "--chdir", str(cwd), "--"),
    ]


def _bound(flag: str, paths: Iterable[Path], shown: list[Path]) -> Iterator[_Mount]:
    """Each at its real place. A way there through links is kept, unless it is shown already."""
    for path in filter(os.path.exists, dict.fromkeys(paths)):
        real = path.resolve()
        yield real, [flag, str(real), str(real)]
        if real != path and not any(each in path.parents for each in shown):
            yield path, ["--symlink", str(real), str(path)]
