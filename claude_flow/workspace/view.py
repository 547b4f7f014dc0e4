"""What the model may see: what git sees, less credentials."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from claude_flow.tools import ToolError
from claude_flow.workspace import private
from claude_flow.workspace.tree import Tree

MAX_FILE_BYTES = 10 * 2**20


class Hidden(ToolError):
    """A file that only the user can open to the model."""

    def __init__(self, name: str, why: str) -> None:
        super().__init__(f"{name} is off limits, because {why}.")
        self.name, self.why = name, why


class View:
    """`revealed` names files that the user opened. `withheld` are our own, wherever they lie."""

    def __init__(self, tree: Tree, revealed: Collection[str], withheld: Iterable[Path]) -> None:
        self.root, self.tree = tree.root, tree
        self._revealed = revealed
        # What was ignored at the start stays so, whatever becomes of `.gitignore`.
        ignored = tree.survey().ignored
        self._ignored_files = {name for name in ignored if not name.endswith("/")}
        self._ignored_folders = tuple(name for name in ignored if name.endswith("/"))
        self._withheld = tuple(
            self._name(path) for path in map(Path.resolve, withheld) if self.root in path.parents
        )

    def name_of(self, path: str) -> str:
        """The name of the real file. Raises if it, or a link on the way, is not the model's."""
        given, real = self.root / path, Path(os.path.realpath(self.root / path))
        # At a loop of links, `realpath` gives up and leaves the later ones as they are.
        is_resolved = not any(part.is_symlink() for part in (real, *real.parents))
        if not (is_resolved and real.is_relative_to(self.root)):
            raise ToolError(f"{path} is outside the project. Give a path from its root.")
        name = self._name(real)
        for each in [name, *([self._name(given)] if given.is_relative_to(self.root) else [])]:
            if private.is_internal(each) or each.startswith(self._withheld):
                raise ToolError(f"{path} is off limits.")
            if why := self._why_hidden(each):
                raise Hidden(each, why)
        if name not in self._revealed and not real.is_dir() and self.tree.is_ignored(name):
            raise Hidden(name, "git ignores it")
        return name

    def folder(self, path: str) -> str:
        """The name of a folder or file to list or to search."""
        if not (self.root / (name := self.name_of(path))).exists():
            raise ToolError(f"There is no {path}.")
        return name

    def among(self, names: Iterable[str], folder: str = ".") -> Iterator[str]:
        """Those of git's names that are under `folder`, exist, and may be seen. In order."""
        for name in sorted(names):
            is_under = folder in (".", name) or name.startswith(f"{folder}/")
            if is_under and not (self._why_hidden(name) or self._is_closed(name)):
                yield name

    def read(self, name: str) -> bytes:
        if not (file := self.root / name).is_file():
            raise ToolError(f"There is no file {name}. list_files shows what there is.")
        if file.stat().st_size > MAX_FILE_BYTES:
            raise ToolError(f"{name} is over the limit of 10 MB.")
        data = file.read_bytes()
        if private.is_private_key(data) and name not in self._revealed:
            raise Hidden(name, "it holds a private key")
        return data

    def _why_hidden(self, name: str) -> str | None:
        if name in self._revealed:
            return None
        if private.is_credential(name):
            return "it may hold credentials"
        if name in self._ignored_files or f"{name}/".startswith(self._ignored_folders):
            return "git ignores it"
        return None

    def _is_closed(self, name: str) -> bool:
        """Whether it is gone, is ours or git's, or is a link to what may not be seen."""
        path = f"{self.root}/{name}"
        if os.path.realpath(path) != path:
            try:
                self.name_of(name)
            except ToolError:
                return True
        is_ours = private.is_internal(name) or name.startswith(self._withheld)
        return is_ours or not Path(path).exists()

    def _name(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
