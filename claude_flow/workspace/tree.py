"""A folder's files as git sees them. A name is a path from that folder, with forward slashes."""

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from claude_flow._fork import Cached
from claude_flow.process.git import Git
from claude_flow.workspace import private

_UNWANTED = (*private.INSTALLED, *private.CACHES, ".swarm")
_OTHERS = ("--others", "--exclude-standard", *(f"--exclude={name}" for name in _UNWANTED))
_STAGED = re.compile(r"(\S) (\d+) (\w+) \d\t(.*)", re.DOTALL)
_SUBMODULE = "160000"


class Survey(NamedTuple):
    """All that a folder holds at one moment."""

    files: list[str]
    ignored: list[str]
    """A folder that is ignored as a whole is one name, which ends in a slash. `.git` is
    listed too, without one."""


class Tree:
    def __init__(self, root: Path) -> None:
        self.root, self.git = root, Git(root)
        self._nested: dict[str, Tree] = {}
        """The repositories inside this one, by a name that ends in a slash."""
        self._environments: tuple[str, ...] = ()
        self.tracked: dict[str, str | None] = {}
        """Each file's blob, unless git has been told not to look for changes to it."""
        for line in self.git.names("ls-files", "--stage", "-v"):
            found = _STAGED.fullmatch(line)
            assert found
            tag, mode, blob, name = found.groups()
            if mode != _SUBMODULE:
                self.tracked[name] = blob if tag == "H" else None
            elif (root / name / ".git").exists():
                self._nested[f"{name}/"] = Tree(root / name)

    def files(self) -> list[str]:
        """Those that git tracks, even if they have been deleted, and those that it would add."""
        others = self.git.names("ls-files", *_OTHERS)
        self._environments = tuple(
            name.removesuffix("pyvenv.cfg") for name in others if name.endswith("/pyvenv.cfg")
        )
        names = list(self.tracked)
        for name in others:
            if not name.endswith("/"):
                names += [] if name.startswith(self._environments) else [name]
            elif name not in self._nested:
                self._nested[name] = Tree(self.root / name)
        for prefix, tree in self._present():
            names += [prefix + name for name in tree.files()]
        return names

    def survey(self) -> Survey:
        return Survey(self.files(), self._ignored())

    def is_ignored(self, name: str) -> bool:
        """The file need not exist."""
        for prefix, tree in self._present():
            if name.startswith(prefix):
                return tree.is_ignored(name.removeprefix(prefix))
        if name in self.tracked:
            return False
        parts = PurePosixPath(name).parts
        folders = [self.root.joinpath(*parts[:end]) for end in range(1, len(parts))]
        if set(parts) & set(_UNWANTED) or any((each / "pyvenv.cfg").exists() for each in folders):
            return True
        return bool(self.git.output("check-ignore", "--no-index", f"./{name}", ok=(0, 1)))

    def unchanged(self) -> dict[str, str]:
        """The blob of each file whose content git already holds."""
        modified = set(self.git.names("ls-files", "--modified"))
        return {name: blob for name, blob in self.tracked.items() if blob and name not in modified}

    def content(self, name: str, blob: str) -> bytes:
        """As git would check it out, line endings and all."""
        from_top = (self.root / name).relative_to(self.git.top).as_posix()
        return self.git.output("cat-file", "--filters", f"--path={from_top}", blob)

    def without(self, patterns: Sequence[str], folder: str) -> Sequence[str]:
        """Files that certainly hold no match for any of these PCREs over bytes.

        Apart, each is searched for by its first bytes. As one alternation they are much slower.
        """
        which = [] if self.tracked else ["--untracked"]
        flags = ["--files-without-match", "--no-full-name", "--no-recurse-submodules", "--text"]
        flags += ["-P", *(f"-e{each}" for each in patterns)]
        # With 128, this git has no PCRE or cannot read the pattern, so it rules nothing out.
        names = self.git.grep(*which, *flags, "--", f":(literal){folder}", ok=(0, 1, 128))
        # Of a file whose changes it has been told to overlook, git searches its own copy.
        return [name for name in names if self.tracked.get(name, True)]

    @Cached
    def hooks(self) -> str | None:
        """The folder that `core.hooksPath` names."""
        named = self.git.output("config", "--path", "core.hooksPath", ok=(0, 1)).decode().strip()
        folder = (self.git.top / named).resolve()
        is_inside = named and self.root in folder.parents
        return folder.relative_to(self.root).as_posix() if is_inside else None

    def _ignored(self) -> list[str]:
        listed = self.git.names("ls-files", "--ignored", "--directory", *_OTHERS)
        # git also lists a folder that is not ignored itself, if all that it holds is.
        holders = {f"{folder}/" for name in listed for folder in PurePosixPath(name).parents}
        names = [name for name in listed if name not in holders]
        # A virtual environment counts as ignored, whatever it is called.
        names += self._environments
        names += [".git"] if (self.root / ".git").exists() else []
        return names + [pre + name for pre, tree in self._present() for name in tree._ignored()]

    def _present(self) -> list[tuple[str, "Tree"]]:
        return [
            (prefix, tree)
            for prefix, tree in self._nested.items()
            if tree.root.is_dir() and tree.root.resolve() == tree.root
        ]
