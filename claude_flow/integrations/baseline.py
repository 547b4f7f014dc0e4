"""A repository as an agent's prompt found it, so that only the agent's changes are judged."""

import json
import shutil
import time
from pathlib import Path

from claude_flow._files import replacing, state_dir
from claude_flow.checks.repository import Contents
from claude_flow.memory.formats.digests import digest
from claude_flow.memory.rules.files import FOLDER, is_rule_file
from claude_flow.workspace.differences import Repository

_KEPT_SECONDS = 7 * 86_400


class Baseline:
    """A commit, and a copy of each file that differed from it. It holds no prompt."""

    def __init__(self, repository: Repository, session: str) -> None:
        self._repository, self._folder = repository, _folder(repository.root) / digest(session)
        self._file = self._folder / "baseline.json"
        self._state = json.loads(self._file.read_text()) if self._file.exists() else None

    @property
    def exists(self) -> bool:
        return self._state is not None

    @property
    def sent_back(self) -> int:
        return int(self._state["sent_back"]) if self._state else 0

    def take(self) -> None:
        repository = self._repository
        self._folder.mkdir(parents=True, exist_ok=True)
        for each in self._folder.parent.iterdir():
            if each != self._folder and each.stat().st_mtime < time.time() - _KEPT_SECONDS:
                shutil.rmtree(each, ignore_errors=True)
        commit, copies = repository.head(), dict[str, str | None]()
        for name in {*repository.changed(commit), *repository.untracked(FOLDER)}:
            data = repository.read(name)
            copies[name] = None if data is None else digest(name)
            if data is not None:
                (self._folder / digest(name)).write_bytes(data)
        for stale in {each.name for each in self._folder.iterdir()} - {
            *copies.values(),
            self._file.name,
        }:
            (self._folder / stale).unlink()
        self._state = {"commit": commit, "tips": repository.tips(), "copies": copies}
        self.count(0)

    def count(self, sent_back: int) -> None:
        assert self._state is not None
        self._state["sent_back"] = sent_back
        with replacing(self._file) as file:
            json.dump(self._state, file)

    def versions(self) -> tuple[Contents, Contents]:
        """Then and now, of each file that may have changed. The agent's own commits count too."""
        assert self._state
        repository, copies = self._repository, self._state["copies"]
        names = sorted({*repository.changed(self._state["commit"]), *copies})
        committed = repository.stored(self._state["commit"], names)
        before = committed | {
            n: (self._folder / copy).read_bytes() if copy else None for n, copy in copies.items()
        }
        now = {name: repository.read(name) for name in names}
        # What a pull or a checkout has brought is not the agent's work.
        for commit in repository.taken_up(self._state["commit"], self._state["tips"]):
            for name, theirs in repository.stored(commit, names).items():
                if theirs == now[name] != committed[name]:
                    before[name] = theirs
                elif theirs not in (None, committed[name]) and not is_rule_file(name):
                    # The agent has edited it too. A line is old if either version has it.
                    before[name] = b"\n".join(filter(None, [before[name], theirs]))
        return before, now


def clear(root: Path) -> None:
    shutil.rmtree(_folder(root), ignore_errors=True)


def _folder(root: Path) -> Path:
    return state_dir() / "hooks" / digest(str(root.resolve()))
