"""A run's edits. Each is on disk before it is made, so even a killed run can be undone."""

import hashlib
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from claude_flow._files import replacing
from claude_flow._fork import Cached
from claude_flow.workspace import patch


class Version(BaseModel, frozen=True, ser_json_bytes="hex", val_json_bytes="hex"):
    """A file at one moment. A link's content is its target."""

    digest: str
    mode: int | None = None
    """None for a file that is yet to be made."""
    attributes: dict[str, bytes] = {}


class _Edit(BaseModel):
    first: Version | None
    """The file as the run found it. None if the run made it."""
    before: Version | None
    """What to put back: the same, unless someone else saved it between two of our edits."""
    after: Version | None
    pending: list[Version | None] = []
    """What is being written, until that is known to be complete."""


class _Record(BaseModel):
    state: Literal["running", "finished", "undone"] = "running"
    edits: dict[str, _Edit] = {}
    new_folders: list[str] = []


class Journal:
    """`folder` holds the record, and a copy of each version that it names."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder, self._file = root, folder, folder / "journal.json"
        self.left: dict[str, str] = {}
        """After `undo`: why each file that is not as it was had to be left."""

    @Cached
    def record(self) -> _Record:
        file = self._file
        return _Record.model_validate_json(file.read_bytes()) if file.exists() else _Record()

    def keep(self, data: bytes, mode: int | None = None) -> Version:
        version = Version(digest=_digest(data), mode=mode)
        copy = self._copy(version)
        if not (copy.exists() and copy.stat().st_size == len(data)):  # Short, if the disk was full.
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(data)
        return version

    def content(self, version: Version | None) -> bytes:
        return self._copy(version).read_bytes() if version else b""

    def current(self, name: str) -> Version | None:
        """The file as it is now, with a copy kept."""
        if (data := self.read(name)) is None:
            return None
        path = self.root / name
        version = self.keep(data, path.lstat().st_mode)
        return version.model_copy(update={"attributes": dict(_attributes(path))})

    def read(self, name: str) -> bytes | None:
        """None unless it is a file or a link. Raises if the way to it is through a link."""
        path = self.root / name
        if path.parent.resolve() != path.parent:
            raise OSError(0, "a folder above it has become a link")
        if path.is_symlink():
            return os.fsencode(path.readlink())
        return path.read_bytes() if path.is_file() else None

    def change(self, name: str, new: Version | None) -> None:
        """Write a file, or with None delete it. If that fails, the file is as it was."""
        current, edit = self.current(name), self.record.edits.get(name)
        if edit is None or not _same(edit.after, current):
            first = edit.first if edit else current
            self.record.edits[name] = _Edit(first=first, before=current, after=current)
        missing = [each for each in Path(name).parents if not (self.root / each).exists()]
        self.record.new_folders += map(str, reversed(missing))
        self.record.edits[name].pending = [new, current]
        self._save()
        try:
            self.put(name, new)
        except OSError:
            self.put(name, current)
            raise
        self.adopt(name, current, new)

    def adopt(self, name: str, before: Version | None, after: Version | None) -> None:
        """Count a change that has been made as one of the run's."""
        edit = self.record.edits.setdefault(name, _Edit(first=before, before=before, after=before))
        if not _same(edit.after, before):
            edit.before = before
        edit.after, edit.pending = after, []
        self._save()

    def put(self, name: str, version: Version | None) -> None:
        """In place, which keeps the file's owner, hard links and extended attributes."""
        path, data = self.root / name, self.content(version)
        self.read(name)
        is_link = bool(version and stat.S_ISLNK(version.mode or 0))
        if version is None or is_link or path.is_symlink() or not path.is_file():
            path.unlink(missing_ok=True)
        if version is None:
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        if is_link:
            path.symlink_to(os.fsdecode(data))
            return
        old = path.stat() if path.exists() else None
        path.write_bytes(data)
        with suppress(PermissionError):  # It is another user's.
            if version.mode is not None:
                for key, value in version.attributes.items():
                    os.setxattr(path, key, value)
                path.chmod(version.mode)
            if old:  # Python's bytecode cache takes the same size and second for the same file.
                moment = max(path.stat().st_mtime, int(old.st_mtime) + 1)
                os.utime(path, (moment, moment))

    def spare(self, name: str, version: Version) -> Path:
        """A copy under its own name, for a person to find."""
        copy = self.folder / "spare" / version.digest[:8] / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(self.content(version))
        return copy

    def changed(self) -> list[str]:
        edits = self.record.edits.items()
        return sorted(name for name, edit in edits if not _same(edit.first, edit.after))

    def added(self) -> list[str]:
        return [name for name in self.changed() if self.record.edits[name].first is None]

    def diff(self) -> bytes:
        def side(version: Version | None) -> patch.Side:
            return (self._copy(version), version.mode) if version else None

        edits = self.record.edits
        return patch.between(
            {n: (side(edits[n].first), side(edits[n].after)) for n in self.changed()}
        )

    def finish(self) -> None:
        """The edits stay."""
        self.record.state = "finished"
        if self.record.edits:
            self._save()

    def undo(self) -> list[str]:
        """Put back each file that nobody has changed since. Returns their names."""
        restored, can_be_repeated = [], False
        for name, edit in self.record.edits.items():
            try:
                restored += [name] if self._undo(name, edit) else []
            except OSError as error:
                can_be_repeated = True
                self.left[name] = f"could not be put back: {error.strerror}. Try `agent undo`"
        for folder in reversed(self.record.new_folders):
            with suppress(OSError):  # It holds something else by now.
                (self.root / folder).rmdir()
        if self._file.exists() and not can_be_repeated:
            self.record.state = "undone"
            for edit in self.record.edits.values():
                edit.pending = []
            with suppress(OSError):  # Undoing it again would change nothing.
                self._save()
        return restored

    def is_in_place(self) -> bool:
        """Whether it is still to be undone, or some file is as it left it."""
        if self.record.state != "undone":
            return True
        with suppress(OSError):
            return any(_holds(self.record.edits[n].after, self.read(n)) for n in self.changed())
        return False

    def tidy(self) -> None:
        """Delete the copies that no edit names."""
        edits = self.record.edits.values()
        named = {v.digest for e in edits for v in (e.first, e.before, e.after, *e.pending) if v}
        for copy in self.folder.glob("copies/*"):
            if copy.name not in named:
                copy.unlink()

    def _undo(self, name: str, edit: _Edit) -> bool:
        data = self.read(name)
        if not _same(edit.before, edit.first):
            self.left[name] = "keeps the edits made before something else changed it"
        if _holds(edit.before, data):
            return False
        # A write that was cut short leaves the start of what was being written.
        is_ours = _holds(edit.after, data) or any(
            _holds(each, data)
            or (each and data is not None and self.content(each).startswith(data))
            for each in edit.pending
        )
        if not is_ours:
            self.left[name] = "was not put back, because it has been edited since"
            if edit.before:
                self.left[name] += f". Its earlier version is {self.spare(name, edit.before)}"
            return False
        edit.pending.append(edit.before)
        with suppress(OSError):  # A full disk must not stop the undoing.
            self._save()
        self.put(name, edit.before)
        return True

    def _copy(self, version: Version) -> Path:
        return self.folder / "copies" / version.digest

    def _save(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self._file) as file:
            file.write(self.record.model_dump_json())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _same(one: Version | None, other: Version | None) -> bool:
    return (one and one.digest) == (other and other.digest)


def _holds(version: Version | None, data: bytes | None) -> bool:
    return (version and version.digest) == (None if data is None else _digest(data))


def _attributes(path: Path) -> Iterator[tuple[str, bytes]]:
    with suppress(OSError, AttributeError):  # Python reads them on Linux only.
        for key in os.listxattr(path, follow_symlinks=False):
            yield key, os.getxattr(path, key)
