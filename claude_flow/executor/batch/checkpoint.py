"""A batch's results as JSON Lines, from which a rerun takes what is done."""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from claude_flow._files import open_text, replacing
from claude_flow.errors import InvalidInputError
from claude_flow.executor.batch.items import Keys
from claude_flow.result import AgentExecutionResult

# The item got its answer, good or bad. After any other failure it is still to do.
_FINAL = (None, "empty", "invalid_output", "refused", "too_large", "turn_limit", "verification")
_LINE_START = '{"index": '


class Checkpoint:
    """An item is known by a digest of its options, so the input may be reordered or added to."""

    def __init__(self, path: Path, file: BinaryIO, done: sqlite3.Connection) -> None:
        self._path, self._file, self._done = path, file, done
        self._writing = threading.Lock()

    def take(self, index: int, keys: Keys) -> AgentExecutionResult | None:
        """An earlier result for this item. Each is given once, so a repeated item is run again."""
        statement = "SELECT rowid, line FROM done WHERE key IN (?, ?) AND taken_by IS NULL LIMIT 1"
        if not (row := self._done.execute(statement, keys).fetchone()):
            return None
        self._done.execute("UPDATE done SET taken_by = ? WHERE rowid = ?", [index, row[0]])
        return AgentExecutionResult.model_validate_json(row[1])

    def renumber(self) -> None:
        """After a whole pass, give each earlier line its index in this input, or None."""
        earlier = self._done.execute("SELECT taken_by FROM done ORDER BY rowid")
        with open_text(self._path) as lines, replacing(self._path) as renumbered:
            for (index,), line in zip(earlier, lines, strict=False):
                print(
                    json.dumps(json.loads(line) | {"index": index}, ensure_ascii=False),
                    file=renumbered,
                )
            renumbered.writelines(lines)

    def add(self, index: int, item_id: object, keys: Keys, result: AgentExecutionResult) -> None:
        """Once this returns, the line survives the process being killed."""
        key = keys.success if result.success else keys.failure
        record = {"index": index} | ({} if item_id is None else {"id": item_id})
        line = json.dumps(record | result.to_dict() | {"key": key}, ensure_ascii=False, default=str)
        with self._writing:
            self._file.write(f"{line}\n".encode(errors="backslashreplace"))
            self._file.flush()


@contextmanager
def opened(path: Path) -> Iterator[Checkpoint]:
    with ExitStack() as stack:
        # A nameless database on disk, so that memory does not grow with the batch.
        done = stack.enter_context(closing(sqlite3.connect("", check_same_thread=False)))
        done.executescript(
            "CREATE TABLE done (key, line, taken_by);CREATE INDEX by_key ON done (key, taken_by)"
        )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            lock = FileLock(
                path.with_name(f".{path.name}.lock"), blocking=False, thread_local=False
            )
            stack.enter_context(lock)
            if path.exists():
                _keep_finished(path, done)
            file = stack.enter_context(path.open("ab"))
        except Timeout:
            raise InvalidInputError(f"Another batch is writing {path}.") from None
        except OSError as error:
            raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from None
        yield Checkpoint(path, file, done)


def _keep_finished(path: Path, done: sqlite3.Connection) -> None:
    """Index the finished items, and drop the lines of those that will be run again."""
    if not path.is_file():
        raise InvalidInputError(f"{path} is not a regular file, so a batch cannot resume from it.")
    with open_text(path, errors="replace") as lines, replacing(path) as kept:
        for number, line in enumerate(lines, 1):
            record = _parsed(line)
            is_torn = not line.endswith("\n") and line[: len(_LINE_START)] in _LINE_START
            if record is None and line.strip() and not is_torn:
                message = f"{path}, line {number}, is not a batch's result. Name another file."
                raise InvalidInputError(message)
            if record and record.get("errorKind") in _FINAL:
                done.execute("INSERT INTO done VALUES (?, ?, NULL)", [record["key"], line])
                kept.write(line.rstrip("\n") + "\n")


def _parsed(line: str) -> dict[str, Any] | None:
    try:
        record: dict[str, Any] = json.loads(line)
        AgentExecutionResult.model_validate(record)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record.get("key"), str) else None
