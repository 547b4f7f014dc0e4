"""What git shows as changed in a repository, new files included, with each file's two versions."""

import io
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from claude_flow.errors import AgentError
from claude_flow.process import git

LARGEST_FILE = 10 * 2**20
_SAMPLE = 8000  # As much as git reads to tell whether a file is binary.
_LINK = "120000"
_LOOK_UP = ("cat-file", "-z", "--follow-symlinks")


class Repository:
    """Its methods raise `AgentError` if git cannot answer."""

    def __init__(self, folder: Path) -> None:
        found = git.run(["rev-parse", "--show-toplevel"], folder)
        self.root = Path(os.fsdecode(found.stdout).removesuffix("\n"))
        # `git commit -a` gives its hooks an index of their own.
        index = os.environ.get("GIT_INDEX_FILE")
        self._variables = {"GIT_INDEX_FILE": str(self.root / index)} if index else {}
        self.too_large: list[str] = []

    def head(self) -> str:
        """Before the first commit, the empty tree."""
        commit = self._output("rev-parse", "--verify", "--quiet", "HEAD", ok=(0, 1))
        return (commit or self._output("hash-object", "-t", "tree", "--stdin")).decode().strip()

    def commit(self, ref: str) -> str:
        asked = ["rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}"]
        if not (found := self._output(*asked, ok=(0, 1, 128))):
            raise AgentError(f"git knows no commit {ref!r}. In CI, fetch it first.", "workspace")
        return found.decode().strip()

    def fork_point(self, ref: str) -> str:
        if not (found := self._output("merge-base", self.commit(ref), "HEAD", ok=(0, 1))):
            raise AgentError(
                f"{ref} and HEAD share no commit here. Fetch their history.", "workspace"
            )
        return found.decode().strip()

    def tips(self) -> list[str]:
        """Every commit that there is now can be reached from these."""
        return self._output("rev-list", "--no-walk", "--all").decode().split()

    def taken_up(self, start: str, tips: Sequence[str]) -> set[str]:
        """The commits that have been pulled or checked out since HEAD was `start`."""
        head = self.head()
        made = self._made_here(head, tips)
        if head not in made:
            return {head} - {start}
        bases = {parent for parents in made.values() for parent in parents} - made.keys()
        # An amended commit stands on an ancestor of the start, and that brings nothing.
        return {each for each in bases if self._output("rev-list", "-1", each, f"^{start}")}

    def _made_here(self, head: str, tips: Sequence[str]) -> dict[str, list[str]]:
        """The commits since `tips` with their parents, less those of others from a remote."""
        known = "".join(f"^{each}\n" for each in tips).encode()

        def commits(*filters: str) -> dict[str, list[str]]:
            walk = ("rev-list", "--parents", "--ignore-missing", "--stdin", head, *filters)
            lines = self._output(*walk, stdin=known).decode().splitlines()
            return {commit: parents for commit, *parents in map(str.split, lines)}

        identity = os.fsdecode(self._output("var", "GIT_COMMITTER_IDENT", ok=(0, 128)))
        address = "<" + identity.partition("<")[2].partition(">")[0] + ">"
        return commits("--not", "--remotes") | commits("--fixed-strings", f"--committer={address}")

    def untracked(self, folder: str) -> list[str]:
        """Ignored files too."""
        return self._names("ls-files", "--others", "--", folder)

    def changed(self, since: str, *, staged: bool = False) -> list[str]:
        flags = ["--name-only", "--no-renames", "--ignore-submodules", *["--cached"] * staged]
        new = [] if staged else self._names("ls-files", "--others", "--exclude-standard")
        return sorted({*self._names("diff", *flags, since, "--"), *new})

    def unstaged(self) -> list[str]:
        return self._names("diff", "--name-only", "--ignore-submodules")

    def files_at(self, commit: str, folder: str) -> list[str]:
        """Those behind links to the commit's other folders too."""
        names, waiting, seen = [], [folder], set()
        while waiting:
            asked = os.fsencode(f"{commit}:{(place := waiting.pop())}\0")
            found = self._output(*_LOOK_UP, "--batch-check", stdin=asked).split()
            if found[1] == b"tree" and found[0] not in seen:
                seen.add(found[0])
                for entry in self._names("ls-tree", "-r", found[0].decode()):
                    names.append(f"{place}/{entry.partition(chr(9))[2]}")
                    waiting += names[-1:] if entry.startswith(_LINK) else []
        return names

    def stored(
        self, commit: str, names: Iterable[str], *, through_links: bool = False
    ) -> dict[str, bytes | None]:
        """Each file as a commit holds it or, with "", the index. None if it has none."""
        names = list(names)
        asked = b"".join(os.fsencode(f"{commit or ':0'}:{name}\0") for name in names)
        command = _LOOK_UP if through_links else ("cat-file", "-z")
        replies = io.BytesIO(self._output(*command, "--batch", stdin=asked) if names else b"")
        contents: dict[str, bytes | None] = dict.fromkeys(names)
        for name in names:
            # A missing file is named back, line breaks and all.
            if (line := replies.readline()).startswith(os.fsencode(f"{commit or ':0'}:")):
                for _ in range(name.count("\n")):
                    replies.readline()
            elif (size := line.split()[-1]).isdigit():
                data = replies.read(int(size) + 1)[:-1]
                contents[name] = data if b" blob " in line else None
        return contents

    def read(self, name: str) -> bytes | None:
        """The file as it is now. None for a link, and for one that is too large to check."""
        path = self.root / name
        if path.is_symlink() or not path.is_file():
            return None
        with path.open("rb") as file:
            if path.stat().st_size <= LARGEST_FILE:
                return file.read()
            self.too_large += [] if b"\0" in file.read(_SAMPLE) else [name]
        return None

    def _output(self, *args: str, ok: tuple[int, ...] = (0,), stdin: bytes = b"") -> bytes:
        return git.run(args, self.root, ok=ok, stdin=stdin, variables=self._variables).stdout

    def _names(self, command: str, *args: str) -> list[str]:
        return os.fsdecode(self._output(command, "-z", *args)).split("\0")[:-1]
