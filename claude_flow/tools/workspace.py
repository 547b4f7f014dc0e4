"""File tools that are confined to one folder. Their docstrings are what the model reads."""

import codecs
import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from weakref import WeakValueDictionary

from claude_flow._files import is_writable
from claude_flow._fork import PerProcess
from claude_flow.process.deadline import Deadline
from claude_flow.tools.functions import MAX_RESULT_CHARACTERS, ToolError
from claude_flow.tools.journal import Journal

MAX_FILE_BYTES = 10 * 2**20
INSTRUCTIONS = (
    "You have tools that read and change the files of a project. Make the changes with them, and "
    "do not only describe them. Paths are relative to the project. You cannot run commands."
)

_PRIVATE = re.compile(r"(?i)\.git|\.swarm|\.env(rc|[._-].*)?|.*\.env")
_NOT_SEARCHED = frozenset(
    {"node_modules", "__pycache__", ".venv", "venv", ".mypy_cache", ".pytest_cache"}
)
_MARKED_BY_HAND = {codecs.BOM_UTF16_BE: "UTF-16BE"}  # Python would write it little-endian.
_MOST_FILES, _MOST_MATCHES, _MOST_SEARCHED, _LONGEST_LINE = 1000, 200, 20_000, 300
_POLL_SECONDS = 0.1
_turns = PerProcess["WeakValueDictionary[Path, threading.RLock]"](WeakValueDictionary)


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.journal = Journal(self.root)

    @contextmanager
    def turn(self, deadline: Deadline) -> Iterator[None]:
        """Runs in one folder take turns, or each would check and undo the other's edits.

        It stops waiting at the deadline, when the run can no longer do anything.
        """
        lock, has_it = _turns.get().setdefault(self.root, threading.RLock()), False
        while not (has_it or deadline.reached()):
            has_it = lock.acquire(timeout=_POLL_SECONDS)
        try:
            yield
        finally:
            if has_it:
                lock.release()

    @property
    def tools(self) -> list[Callable[..., object]]:
        return [self.read_file, self.list_files, self.search_files, self.write_file, self.edit_file]

    def read_file(self, path: str, start_line: int = 1) -> str:
        """Read a text file.

        Args:
            path: The file.
            start_line: Where to start, for a file that is too long to read at once.
        """
        text, _ = _load(self._inside(path))
        rest = "\n".join(text.replace("\r\n", "\n").split("\n")[max(start_line, 1) - 1 :])
        if len(rest) <= MAX_RESULT_CHARACTERS:
            return rest
        page = rest[: MAX_RESULT_CHARACTERS - _LONGEST_LINE]
        page = page.rpartition("\n")[0] or page
        following = max(start_line, 1) + page.count("\n") + 1
        return f"{page}\n[There is more. Read on with start_line={following}.]"

    def list_files(self, path: str = ".") -> str:
        """List the files in a folder and its subfolders.

        Args:
            path: The folder.
        """
        return _listing(map(self._name, self._files(path)), _MOST_FILES, "There are no files.")

    def search_files(self, query: str, path: str = ".") -> str:
        """Find the lines that hold a text, in any letter case.

        Args:
            query: The text. It is not a regular expression.
            path: The folder or file to search.
        """

        def matches() -> Iterator[str]:
            for file in islice(self._files(path), _MOST_SEARCHED):
                with suppress(ToolError, OSError):
                    for number, line in enumerate(_load(file)[0].split("\n"), 1):
                        if query.lower() in line.lower():
                            yield f"{self._name(file)}:{number}: {line.strip()[:_LONGEST_LINE]}"

        return _listing(matches(), _MOST_MATCHES, "Nothing matches.")

    def write_file(self, path: str, content: str) -> str:
        """Create a file, or replace all of one.

        Args:
            path: The file. Missing folders are made.
            content: Its whole new text.
        """
        file = self._inside(path)
        old, encoding = _load(file) if file.exists() else ("", "utf-8")
        self._save(file, _with_endings_of(old, content), encoding)
        return f"Wrote {path}."

    def edit_file(self, path: str, old: str, new: str) -> str:
        """Replace one piece of a file.

        Args:
            path: The file.
            old: The exact text to replace. It must occur once, so include enough around it.
            new: What to put in its place.
        """
        file = self._inside(path)
        text, encoding = _load(file)
        pattern = r"\r?\n".join(map(re.escape, re.split(r"\r?\n", old)))
        found = list(islice(re.finditer(pattern, text), 2))
        if len(found) != 1 or not old:
            problem = "more than once" if found and old else "nowhere"
            raise ToolError(
                f"`old` occurs {problem} in {path}. Read the file, and copy it exactly."
            )
        start, end = found[0].span()
        self._save(file, text[:start] + _with_endings_of(text, new) + text[end:], encoding)
        return f"Edited {path}."

    def _inside(self, path: str) -> Path:
        """The real path. Raises unless both it and the path as given are the model's to use."""
        named = self.root / path
        real = Path(os.path.realpath(named))
        # At a loop of links, `realpath` gives up and leaves the later ones as they are.
        is_resolved = not any(part.is_symlink() for part in (real, *real.parents))
        if not (is_resolved and real.is_relative_to(self.root)):
            raise ToolError(f"{path} is outside the project.")
        given = named.relative_to(self.root).parts if named.is_relative_to(self.root) else ()
        if any(map(_PRIVATE.fullmatch, given + real.relative_to(self.root).parts)):
            raise ToolError(f"{path} is off limits.")
        return real

    def _files(self, path: str) -> Iterator[Path]:
        top = self._inside(path)
        if not top.exists():
            raise ToolError(f"There is no {path}.")
        if top.is_file():
            yield top
        for folder, folders, files in os.walk(top):
            folders[:] = sorted(
                n for n in folders if n not in _NOT_SEARCHED and not _PRIVATE.fullmatch(n)
            )
            for file in (Path(folder, name) for name in sorted(files)):
                with suppress(ToolError):
                    self._inside(str(file))
                    yield file

    def _name(self, file: Path) -> str:
        return file.relative_to(self.root).as_posix()

    def _save(self, file: Path, text: str, encoding: str) -> None:
        mark = "\ufeff" if encoding in _MARKED_BY_HAND.values() else ""
        if len(data := (mark + text).encode(encoding)) > MAX_FILE_BYTES:
            raise ToolError("A file can be up to 10 MB.")
        if file.exists() and not is_writable(file):
            raise ToolError(f"{self._name(file)} is read-only.")
        self.journal.write(file, data)


def _load(file: Path) -> tuple[str, str]:
    """The text with its own line endings, and its encoding."""
    if not file.is_file():
        raise ToolError(f"There is no file named {file.name} there.")
    if file.stat().st_size > MAX_FILE_BYTES:
        raise ToolError(f"{file.name} is over the limit of 10 MB.")
    data = file.read_bytes()
    encoding = json.detect_encoding(data)
    with suppress(UnicodeError):
        if "\0" not in (text := data.decode(encoding)):
            return text, _MARKED_BY_HAND.get(data[:2], encoding)
    raise ToolError(f"{file.name} is not UTF-8 text.")


def _with_endings_of(original: str, text: str) -> str:
    mostly_crlf = 2 * original.count("\r\n") > original.count("\n")
    return re.sub(r"\r?\n", "\r\n", text) if mostly_crlf else text


def _listing(lines: Iterator[str], most: int, when_empty: str) -> str:
    shown = list(islice(lines, most + 1))
    if len(shown) > most:
        shown[-1] = "[There are more. Narrow it down.]"
    return "\n".join(shown) or when_empty
