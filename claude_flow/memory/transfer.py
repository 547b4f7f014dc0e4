"""Lessons and notes as versioned JSON Lines, in a stable order so that exports diff well."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StrictBool

from claude_flow._files import StrPath, open_text, replacing
from claude_flow._model import Model, checked
from claude_flow.errors import InvalidInputError
from claude_flow.memory import checks
from claude_flow.memory.lessons import lesson_store, rules
from claude_flow.memory.lessons.lesson import Lesson, strength
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.location import locate
from claude_flow.memory.notes import note_store
from claude_flow.memory.notes.board import checked_note
from claude_flow.memory.notes.note_store import NOTES
from claude_flow.memory.scrub import digest, scrub
from claude_flow.memory.sqlite.connection import Sql
from claude_flow.memory.sqlite.database import Database

FORMAT, VERSION = "claude-flow-memory", 1
MAX_LINE_CHARACTERS = 32 * 2**20


def _moment(value: str) -> str:
    """Dates are sorted as text. Other programs' rows may hold an epoch, or nothing."""
    if not re.match(r"\d{4}-\d\d-\d\d|\d{10,}$|None$", value):
        raise ValueError("must be a date such as 2031-04-09T12:30:00")
    return value


_Moment = Annotated[str, AfterValidator(_moment)]


class _LessonLine(Model):
    id: str = Field(min_length=1, max_length=1024)
    data: Any
    confidence: float = Field(strict=True, ge=0, le=1)
    usage_count: int = Field(ge=0, lt=2**62)
    created_at: _Moment
    last_used: str | None = None


class _NoteLine(Model):
    uid: str = Field(min_length=1, max_length=1024)
    agent_id: str
    type: str
    key: str | None = None
    content: str
    metadata: Any = None
    domain: str | None = None
    created_at: _Moment
    verbatim: StrictBool = False


class _LinkLine(Model):
    source: str
    target: str
    relation: str
    weight: float = 1


def export_memory(file: StrPath, database: StrPath | None = None) -> dict[str, int]:
    """Write every lesson and note of `database` to `file`, and return how many of each."""
    store, path, counts = Database(locate(database)), Path(file), Counter[str]()
    if not store.exists():
        raise InvalidInputError(f"There is no memory database at {store.path}.")
    try:
        _check_target(path, store.path)
        with replacing(path) as out:
            out.write(json.dumps({"format": FORMAT, "version": VERSION}) + "\n")
            for record in _records(store):
                out.write(json.dumps(record, ensure_ascii=False) + "\n")
                counts[
                    "rule" if record.get("data", {}).get("kind") == "rule" else record["kind"]
                ] += 1
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        store.close()
    of_rules = {"rules": counts["rule"]} if counts["rule"] else {}
    return {"lessons": counts["lesson"], "notes": counts["note"]} | of_rules


def import_memory(
    file: StrPath, database: StrPath | None = None, *, scrub: bool = True
) -> dict[str, int]:
    """Add what an export holds, all or nothing. Returns the counts added, updated and skipped.

    Args:
        file: The export.
        database: Where to add it. By default `.swarm/memory.db`.
        scrub: Whether to replace secrets and personal data on the way in.
    """
    store, path = Database(locate(database)), Path(file)
    try:
        with open_text(path, errors="surrogateescape") as lines, store.write(LESSONS, NOTES) as sql:
            importer = _Importer(sql, scrub)
            for number, line in enumerate(iter(lambda: lines.readline(MAX_LINE_CHARACTERS), ""), 1):
                try:
                    importer.read(line)
                except (ValueError, RecursionError) as error:
                    problem = f"{path}, line {number}: {_cause(error)}"
                    raise InvalidInputError(f"{problem} Nothing was imported.") from None
            if not importer.started:
                raise InvalidInputError(f"{path} is empty.")
    except OSError as error:
        raise InvalidInputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError:
        raise InvalidInputError(f"{path} is not valid UTF-16. Nothing was imported.") from None
    finally:
        store.close()
    return importer.counts


def _check_target(path: Path, database: Path) -> None:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise InvalidInputError(f"{path} is not a regular file. Export to one.")
    if path.resolve() == database.resolve():
        raise InvalidInputError(f"{path} is the database itself. Export to another file.")
    if path.exists():
        with path.open("rb") as file:
            if file.read(15) == b"SQLite format 3":
                raise InvalidInputError(f"{path} is a database. Export to another file.")


def _records(store: Database) -> Iterator[dict[str, Any]]:
    with store.read(LESSONS) as sql:
        for lesson in lesson_store.everything(sql):
            lesson.data.pop("imported", None)  # It says something of this file only.
            yield {"kind": "lesson", "id": lesson.id} | asdict(lesson)
        for link in lesson_store.links(sql):
            yield {"kind": "link", **dict(zip(_LinkLine.model_fields, link, strict=True))}
    with store.read(NOTES) as sql:
        for note, verbatim in note_store.everything(sql):
            fields = note.model_dump(exclude={"memory_id"})
            yield {"kind": "note", "uid": note.uid, **fields, "verbatim": verbatim}


class _Importer:
    def __init__(self, sql: Sql, scrubbing: bool) -> None:
        self.started = False
        self.counts = {"lessons": 0, "notes": 0, "updated": 0, "skipped": 0}
        self._sql, self._scrubbing = sql, scrubbing
        self._renamed: dict[str, str] = {}
        self._merged_away = {
            str(entry.get("id"))
            for lesson in lesson_store.everything(sql)
            for entry in lesson.history
        }

    def read(self, line: str) -> None:
        if len(line) >= MAX_LINE_CHARACTERS:
            raise ValueError("it is over the limit of 32 MB.")
        line.encode()  # Fails on the bytes that were not UTF-8.
        if not (line := line.lstrip("\ufeff").strip().removesuffix("\x1a")):
            return
        match json.loads(line):
            case {"format": name, "version": int(version) | float(version)} if name == FORMAT:
                if version > VERSION:
                    raise ValueError(f"version {version} is newer than this release reads.")
                self.started = True
            case _ if not self.started:
                raise ValueError(f'an export starts with {{"format": "{FORMAT}", "version": 1}}.')
            case {"kind": "lesson"} as record:
                outcome = self._lesson(checked(_LessonLine, record))
                self.counts[outcome] = self.counts.get(outcome, 0) + 1
            case {"kind": "note"} as record:
                self.counts[self._note(checked(_NoteLine, record))] += 1
            case {"kind": "link"} as record:
                link = checked(_LinkLine, record)
                one, other = (self._renamed.get(end, end) for end in (link.source, link.target))
                lesson_store.link(self._sql, one, other, link.relation, link.weight)
            case _:
                raise ValueError("`kind` must be lesson, note or link.")

    def _lesson(self, line: _LessonLine) -> str:
        scrubbing = self._scrubbing and not _is_verbatim(line.data)
        data = checks.json_object("data", line.data, scrubbing=scrubbing, limit=16 * 2**20)
        lesson = Lesson(data, **line.model_dump(exclude={"data"}))
        known = lesson_store.get(self._sql, lesson.id)
        if lesson_store.id_is_taken(self._sql, lesson.id) and not (known and _same(known, lesson)):
            lesson.id = digest(f"{line.id} {line.created_at} {lesson.subject}")
            self._renamed[line.id] = lesson.id
            known = lesson_store.get(self._sql, lesson.id)
        if (
            known
            and known.tier in ("always", "rule")
            and known.text("content") != lesson.text("content")
        ):
            # A rule in force stays so. The other wording is a proposal beside it.
            lesson.id = digest(f"{line.id} {lesson.text('content')}")
            known = lesson_store.get(self._sql, lesson.id)
        if lesson.kind == "rule" and not known:
            twin = rules.find(
                self._sql, lesson.text("content"), lesson.text("domain"), lesson.text("agent")
            )
            if twin:
                return "skipped"
        # A file's word is not enough to make its text an instruction, or one of the model's turns.
        if lesson.tier in ("always", "rule", "person", "check") and not _is_approved_as(
            known, lesson
        ):
            lesson.data["imported"] = True
        would_suspend = known and known.tier in ("always", "rule") and lesson.tier == "pending"
        if known and not would_suspend and _revision(lesson) > _revision(known):
            lesson_store.save(self._sql, lesson)
            return "updated"
        if known or lesson.id in self._merged_away:
            return "skipped"
        lesson_store.save(self._sql, lesson)
        return f"{lesson.kind}s"

    def _note(self, line: _NoteLine) -> str:
        fields = line.agent_id, line.content, line.type, line.key, line.metadata, line.domain
        note = checked_note(*fields, scrubbing=self._scrubbing and not line.verbatim)
        note |= {
            "uid": line.uid,
            "created_at": line.created_at.replace(" ", "T", 1),
            "verbatim": line.verbatim,
        }
        return "notes" if note_store.insert(self._sql, note) else "skipped"


def _is_approved_as(known: Lesson | None, arriving: Lesson) -> bool:
    """Whether the same words, in the same scope, are trusted here already."""
    if known is None or known.data.get("imported") or known.tier != arriving.tier:
        return False
    return all(
        known.text(key) == arriving.text(key) for key in ("content", "task", "domain", "agent")
    )


def _is_verbatim(data: object) -> bool:
    return isinstance(data, dict) and data.get("verbatim") is True


def _same(one: Lesson, other: Lesson) -> bool:
    """Whether two rows with one id are versions of one lesson, and not a clash."""
    if one.kind == other.kind == "rule" or "person" in (
        one.data.get("evidence"),
        other.data.get("evidence"),
    ):
        return (
            one.created_at == other.created_at or one.subject == other.subject
        )  # It may be edited.
    if one.text("key"):
        return one.text("key") == other.text("key")
    return other.subject in (one.subject, scrub(one.subject))


def _revision(lesson: Lesson) -> tuple[int, str, int]:
    """Stronger evidence wins, and then the later one wins."""
    evidence = sum(map(lesson.number, ("runs", "helped", "misled")))
    return strength(lesson.evidence), lesson.text("updated_at") or lesson.created_at, evidence


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg}, column {error.colno})."
    if isinstance(error, UnicodeError):
        return "not valid UTF-8. Save the file as UTF-8."
    return (
        "nested too deeply." if isinstance(error, RecursionError) else f"{error}".rstrip(".") + "."
    )
