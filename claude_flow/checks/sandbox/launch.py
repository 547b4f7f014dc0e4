"""Finding a sandbox that works on this machine, and putting a command inside it."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from claude_flow.checks.sandbox import mounts, seatbelt, toolchains
from claude_flow.checks.sandbox.policy import Policy
from claude_flow.errors import AgentError

_PROBE_SECONDS = 30
_REMEDY = (
    "It needs bubblewrap, or else Linux 5.12 with user namespaces allowed. On Ubuntu 24.04, run "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`. In a container that you can "
    "throw away, or to run the model's code with all your permissions, pass `--no-sandbox` "
    "(sandbox=False)."
)
_HARMLESS_GIT_SECTIONS = re.compile(r"(?ims)^\[(?:core|extensions)\].*?(?=^\s*\[|\Z)")


class Sandbox(NamedTuple):
    name: str
    program: Sequence[str]

    @contextmanager
    def around(self, policy: Policy, cwd: Path, home: Path, ours: Path) -> Iterator[list[str]]:
        """The words to put before a command. `ours` is a folder that the command cannot reach."""
        repositories = [each for each in policy.readable if (each / "HEAD").is_file()]
        repositories += [each / ".git" for each in policy.readable if (each / ".git").is_dir()]
        # A remote's address or a header there may hold a token.
        configs = [each / "config" for each in repositories if (each / "config").is_file()]
        policy = replace(policy, hidden=[*policy.hidden, *configs])
        if self.name == "Seatbelt":
            yield [*self.program, *seatbelt.arguments(policy)]
            return
        (empty := ours / "empty").touch()
        stand_ins = dict.fromkeys(policy.hidden, empty)
        for number, config in enumerate(configs):
            stand_ins[config] = ours / f"config-{number}"
            harmless = _HARMLESS_GIT_SECTIONS.findall(config.read_text(errors="replace"))
            stand_ins[config].write_text("".join(harmless))
        with _mount_points(policy, cwd):
            yield [*self.program, *mounts.arguments(policy, cwd, home, stand_ins)]


def find() -> Sandbox:
    """Raises `AgentError`, with the remedy, if none works here."""
    return _first_that_works(shutil.which("bwrap"))


@cache
def _first_that_works(bubblewrap: str | None) -> Sandbox:
    nothing = Policy(readable=toolchains.SYSTEM)
    if sys.platform == "darwin":
        options, flags = (
            [Sandbox("Seatbelt", ["/usr/bin/sandbox-exec"])],
            seatbelt.arguments(nothing),
        )
    else:
        stand_in = [sys.executable, "-I", "-S", str(Path(__file__).with_name("namespaces.py"))]
        options = [Sandbox("bubblewrap", [bubblewrap])] if bubblewrap else []
        options.append(Sandbox("Linux namespaces", stand_in))
        flags = mounts.arguments(nothing, Path("/"), Path("/"), {})
    problems = []
    for sandbox in options:
        try:
            command = [*sandbox.program, *flags, "/bin/sh", "-c", ":"]
            subprocess.run(command, capture_output=True, check=True, timeout=_PROBE_SECONDS)
            return sandbox
        except (OSError, subprocess.SubprocessError) as error:
            said = os.fsdecode(getattr(error, "stderr", None) or b"").strip() or str(error)
            problems.append(f"{sandbox.name}: {said.splitlines()[-1]}")
    message = f"The check would run the model's code, and no sandbox works ({'; '.join(problems)})."
    raise AgentError(f"{message} {_REMEDY}", "workspace")


@contextmanager
def _mount_points(policy: Policy, workspace: Path) -> Iterator[None]:
    """Only what exists can be mounted over, so a missing `.git` is an empty folder for a while."""
    wanted = [*policy.readable, *policy.writable, *policy.hidden]
    missing = {each for each in wanted if workspace in each.parents and not os.path.lexists(each)}
    made = [each for each in missing if each.name in (".git", ".swarm") or each in policy.writable]
    try:
        for folder in made:
            with suppress(OSError):  # Then the command cannot make it either.
                folder.mkdir(0o700)
        yield
    finally:
        for folder in made:
            with suppress(OSError):  # It has been put to use.
                folder.rmdir()
