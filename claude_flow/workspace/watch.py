"""What a check does to the folder. It runs the model's code, so the tools' limits hold for it too.

Nothing tells a check's writes from a person's saves in the same moments. So a change is reversed
only where it must be, and a copy of whatever is replaced is kept.
"""

import json
import os
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import NamedTuple

from claude_flow._files import replacing
from claude_flow._text import clip
from claude_flow._threads import in_thread
from claude_flow.workspace import private
from claude_flow.workspace.journal import Journal, Version
from claude_flow.workspace.protection import Protection, is_code
from claude_flow.workspace.tree import Survey, Tree
from claude_flow.workspace.view import MAX_FILE_BYTES

_MOST_COPIED_BYTES = 200 * 2**20
_HEARTBEAT_SECONDS = 0.1
_UNDER_WAY = "check.json"
_NO_COPY = "{} changed while the check ran, and there is no copy of it."


class _Seen(NamedTuple):
    """A file before the check. Any write alters the change time, and none can set it back."""

    changed: int
    size: int
    mode: int
    blob: str | None = None
    """git's copy of its content."""
    digest: str | None = None
    """Ours. With neither, the file is too large to copy."""


class Watch:
    def __init__(self, tree: Tree, protection: Protection, journal: Journal) -> None:
        self._tree, self._protection, self._journal = tree, protection, journal
        self._seen: dict[str, _Seen] = {}
        self._room = _MOST_COPIED_BYTES
        self._outputs: set[str] = set()
        self._put_back: dict[str, Version] = {}
        """What the first check deleted, and so each later one will."""
        self._spoiled: dict[str, str] = {}
        self.survey = Survey([], [])
        """The folder as the check finds it."""
        self.sealed: tuple[str, ...] = ()
        """What a sandbox is to make read-only. A change there is then not the check's."""
        self.tampered: dict[str, str] = {}
        """The protected files that the last check changed, each with why it is protected."""
        self.warnings: list[str] = []

    def learning(self, *, confined: bool) -> AbstractContextManager[None]:
        """Around the first check, which runs no model's code. What it writes is its own output."""
        return self._around_check(confined, then=self._settle_first)

    def watching(self, *, confined: bool) -> AbstractContextManager[None]:
        """Around a later check. `tampered` is set on the way out, however the check ends."""
        return self._around_check(confined, then=self._settle)

    @contextmanager
    def _around_check(self, confined: bool, then: Callable[[], None]) -> Iterator[None]:
        self._look(confined)
        self._keep_copies()
        note = self._journal.folder / _UNDER_WAY
        note.parent.mkdir(parents=True, exist_ok=True)
        with replacing(note) as file:
            file.write(
                json.dumps([self._seen, self.survey.ignored, self.sealed, self._protection.terms])
            )
        over = threading.Event()

        def beat() -> None:  # If we are killed, the note's time says until when the check ran.
            while not over.wait(_HEARTBEAT_SECONDS):
                os.utime(note)

        in_thread(beat)
        try:
            yield
        finally:
            over.set()
            then()
            note.unlink()

    @classmethod
    def recover(cls, journal: Journal) -> list[str]:
        """Deal with a check that was under way when its run was killed. Returns the warnings."""
        if not (note := journal.folder / _UNDER_WAY).exists():
            return []
        seen, ignored, sealed, terms = json.loads(note.read_bytes())
        tree = Tree(journal.root)
        watch = cls(tree, Protection(tree, seen.keys() - journal.added(), *terms), journal)
        watch._seen = {name: _Seen(*each) for name, each in seen.items()}
        watch.survey, watch.sealed = Survey(list(seen), ignored), tuple(sealed)
        watch._settle(until=note.stat().st_mtime + 2 * _HEARTBEAT_SECONDS)
        note.unlink()
        return watch.warnings

    def _look(self, confined: bool) -> None:
        self.survey = self._tree.survey()
        self.sealed = tuple(self._protection.to_seal(self.survey)) if confined else ()

    def _keep_copies(self) -> None:
        earlier, self._seen = self._seen, self._stat(self.survey)
        blobs = {} if earlier else self._tree.unchanged()
        uncopied = []
        for name, now in self._seen.items():
            if name in earlier and earlier[name][:3] == now[:3]:
                self._seen[name] = earlier[name]
            elif name in blobs:
                self._seen[name] = _Seen(*now[:3], blobs[name])
            elif now.size <= MAX_FILE_BYTES:
                uncopied.append(name)
        for name in sorted(uncopied, key=lambda name: self._seen[name].size):
            self._room -= self._seen[name].size
            with suppress(PermissionError):
                if self._room >= 0 and (version := self._journal.current(name)):
                    self._seen[name] = self._seen[name]._replace(digest=version.digest)

    def _stat(self, survey: Survey) -> dict[str, _Seen]:
        """The files that git sees, and any loose ignored one that is protected."""
        loose = [
            name
            for name in survey.ignored
            if name[-1] != "/" and self._protection.reason(name) and not private.is_credential(name)
        ]
        found, root = {}, f"{self._tree.root}/"
        for name in (*survey.files, *loose):
            try:
                about = os.lstat(root + name)
            except OSError:
                continue
            if not stat.S_ISDIR(about.st_mode):
                found[name] = _Seen(about.st_ctime_ns, about.st_size, about.st_mode)
        return found

    def _differences(self) -> Iterator[tuple[str, _Seen | None, _Seen | None]]:
        """Each file that was touched while the check ran, as it was and as it is."""
        survey = self._tree.survey()
        # A file that has only come to be ignored is still there.
        now = self._stat(
            survey._replace(files=[*{*survey.files, *self._planted(survey), *self._seen}])
        )
        for name in sorted(now.keys() | self._seen.keys()):
            old, new = self._seen.get(name), now.get(name)
            if not (old and new and old[:3] == new[:3]) and self._is_in_reach(name):
                yield name, old, new

    def _settle_first(self) -> None:
        """The very bug that is to be fixed may delete or overwrite the user's files."""
        for name, old, new in self._differences():
            if is_output := not is_code(name):
                self._outputs.add(name)
            overwrote_committed_output = bool(is_output and new and old and old.blob)
            if old and not (overwrote_committed_output or self._protection.is_built(name)):
                self._rescue(name, self._version(name, old), new)
        if self._put_back:
            self.warnings.append(
                f"The check deleted {clip(', '.join(self._put_back), 300)} before any edit, which "
                "was undone. If that is its own output, have git ignore it."
            )

    def _rescue(self, name: str, before: Version | None, new: _Seen | None) -> None:
        if before is None:
            self.warnings.append(_NO_COPY.format(name))
            return
        with suppress(OSError):
            if new is None:
                self._journal.put(name, before)
                self._put_back[name] = before
                return
            is_small = new.size <= MAX_FILE_BYTES
            if is_small and self._journal.read(name) == self._journal.content(before):
                return
        self._leave(name, before)

    def _settle(self, until: float | None = None) -> None:
        self.tampered = {}
        for name, old, new in self._differences():
            if self._protection.is_built(name) or (until and self._changed_at(name) > until):
                continue
            try:
                is_edited = name in self._journal.record.edits
                if name in self._put_back and not (new or is_edited):
                    self._journal.put(name, self._put_back[name])
                elif is_edited or name not in self._outputs:
                    self._settle_one(name, old, new)
            except OSError as error:
                self._spoiled[name] = f"it could not be put back ({error.strerror})"
        self.tampered |= self._spoiled

    def _is_in_reach(self, name: str) -> bool:
        is_sealed = any(f"{name}/".startswith(f"{each}/") for each in self.sealed)
        return not (is_sealed or private.is_internal(name))

    def _planted(self, survey: Survey) -> Iterator[str]:
        """The files of new folders that git ignores, but that a program would obey."""
        for name in set(survey.ignored) - set(self.survey.ignored):
            if name.endswith("/") and self._protection.is_obeyed(name):
                for file in (self._tree.root / name).rglob("*"):
                    yield file.relative_to(self._tree.root).as_posix()

    def _settle_one(self, name: str, old: _Seen | None, new: _Seen | None) -> None:
        journal = self._journal
        before = self._version(name, old)
        is_large = new is not None and new.size > MAX_FILE_BYTES
        after = None if is_large else journal.current(name)
        if (
            old
            and new
            and before
            and after
            and (before.digest, old.mode) == (after.digest, new.mode)
        ):
            return
        why = self._protection.reason(name, journal.content(before), journal.content(after))
        if old and not before:
            self._spoiled |= {name: why} if why else {}
            self.warnings.append(_NO_COPY.format(name))
        elif why:
            self.tampered[name] = why
            kept = f" What it had become is in {journal.spare(name, after)}." if after else ""
            self.warnings.append(f"{name} changed while the check ran, and was put back.{kept}")
            journal.put(name, before)
            if not before:
                with suppress(OSError):
                    os.removedirs((self._tree.root / name).parent)
        elif not is_large and (name in journal.record.edits or new is None):
            journal.adopt(name, before, after)
        else:
            self._leave(name, before)

    def _leave(self, name: str, before: Version | None) -> None:
        kept = f" Its earlier version is {self._journal.spare(name, before)}." if before else ""
        self.warnings.append(f"{name} was written while the check ran, and is left so.{kept}")

    def _version(self, name: str, seen: _Seen | None) -> Version | None:
        if seen and seen.blob:
            return self._journal.keep(self._tree.content(name, seen.blob), seen.mode)
        return Version(digest=seen.digest, mode=seen.mode) if seen and seen.digest else None

    def _changed_at(self, name: str) -> float:
        """For a file that is gone, when its folder last changed."""
        path = self._tree.root / name
        return (
            next(each for each in (path, *path.parents) if os.path.lexists(each)).lstat().st_ctime
        )
