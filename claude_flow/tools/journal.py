"""A run's edits to files: making them, showing them as a diff, and putting them back."""

import difflib
import json
import os
import re
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass
class _Edit:
    first: bytes | None
    """The file as the run found it. None if the run made it."""
    before: bytes | None
    """What to put back: the same, unless something else changed it between two of our edits."""
    mode: int | None
    after: bytes | None


class Journal:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._edits: dict[Path, _Edit] = {}
        self._new_folders: list[Path] = []

    def write(self, path: Path, data: bytes) -> None:
        current = _read(path)
        edit = self._edits.get(path)
        if edit is None or edit.after != current:  # What someone else has written since is kept.
            mode = None if current is None else path.stat().st_mode
            first = edit.first if edit else current
            edit = self._edits[path] = _Edit(first, current, mode, current)
        self._new_folders += [each for each in reversed(path.parents) if not each.exists()]
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            _replace(path, data, edit.mode)
        finally:  # Even if Ctrl-C comes just after the file was replaced.
            edit.after = _read(path)

    def diff(self) -> str:
        """A unified diff, as `git apply` reads it."""
        return "".join(self._diff(path, self._edits[path]) for path in sorted(self._edits))

    def undo(self) -> list[str]:
        """Put every file back. Returns a warning for each that had to be left."""
        warnings = []
        for path, edit in self._edits.items():
            try:
                if path.resolve() != path or _read(path) != edit.after:
                    warnings.append(f"{path} was not put back, because it has been edited since.")
                elif edit.before is None:
                    path.unlink(missing_ok=True)
                else:
                    _replace(path, edit.before, edit.mode)
                if edit.before != edit.first:
                    warnings.append(
                        f"{path} keeps the edits made before something else changed it."
                    )
            except OSError as error:
                warnings.append(f"{path} could not be put back: {error.strerror}.")
        for folder in reversed(self._new_folders):
            with suppress(OSError):  # It holds something else by now.
                folder.rmdir()
        return warnings

    def _diff(self, path: Path, edit: _Edit) -> str:
        name = path.relative_to(self._root).as_posix()
        old_name = "/dev/null" if edit.first is None else f"a/{name}"
        if edit.first is None and edit.after == b"":  # There are no lines to show.
            return f"diff --git a/{name} b/{name}\nnew file mode 100644\n\n"
        lines = difflib.unified_diff(_lines(edit.first), _lines(edit.after), old_name, f"b/{name}")
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines)


def _read(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def _lines(data: bytes | None) -> list[str]:
    encoding = json.detect_encoding(data or b"").removesuffix("-sig")  # A diff keeps the mark.
    return re.findall(r"[^\n]*\n|[^\n]+", (data or b"").decode(encoding, "replace"))


def _replace(path: Path, data: bytes, mode: int | None) -> None:
    """Atomically. A hard link from outside the workspace keeps the old content."""
    draft = path.with_name(f".claude-flow-{uuid.uuid4().hex}")
    try:
        draft.touch(0o666 if mode is None else 0o600, exist_ok=False)
        draft.write_bytes(data)
        if path.exists():
            old = path.stat()
            with suppress(PermissionError, AttributeError):
                os.chown(draft, old.st_uid, old.st_gid)
            # Python's bytecode cache takes a file of the same size and second for the same file.
            moment = max(draft.stat().st_mtime, int(old.st_mtime) + 1)
            os.utime(draft, (moment, moment))
        if mode is not None:
            draft.chmod(mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
