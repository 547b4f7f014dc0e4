"""Finding the records that hold a text, and deleting them for good."""

import json
import uuid
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from pydantic import Field

from claude_flow._model import Model
from claude_flow.memory.changes import ledger, records
from claude_flow.memory.changes.ledger import Entry
from claude_flow.memory.changes.merging import WIPE_IS_DUE
from claude_flow.memory.erasure import wiping
from claude_flow.memory.erasure.fingerprint import Fingerprint, searchable
from claude_flow.memory.lessons.tables import LESSONS
from claude_flow.memory.notes import note_store
from claude_flow.memory.notes.tables import NOTES
from claude_flow.memory.sqlite import backup
from claude_flow.memory.sqlite.connection import Sql
from claude_flow.memory.sqlite.database import Database
from claude_flow.memory.sqlite.schema import set_meta

_PAGE = 500


class Erasure(Model):
    """The ids of what an erasure removed, or with `dry_run` would remove."""

    lessons: list[str] = Field(default_factory=list)
    rules: list[str] = Field(default_factory=list)
    notes: list[int] = Field(default_factory=list)
    runs: list[str] = Field(default_factory=list)
    dry_run: bool = False
    warnings: list[str] = Field(default_factory=list)
    """Where the text may remain."""

    if TYPE_CHECKING:  # `Model` answers to these names at run time.
        dryRun = dry_run


def erase(database: Database, text: str, *, dry_run: bool, for_a_team: bool) -> Erasure:
    """With `for_a_team`, or in a file that has synced, a fingerprint is kept for other copies."""
    report = Erasure(dry_run=dry_run)
    if not (database.exists() or for_a_team):
        return report
    schemas = [LESSONS, NOTES] if database.accepts(NOTES) else [LESSONS]
    # The second form is the text as it reads inside an answer that is JSON.
    forms = {text, json.dumps(text)[1:-1]}
    wanted = [searchable([form]) for form in forms]

    def holds(data: bytes) -> bool:
        return any(each in data for each in wanted)

    seq = 0
    while True:  # What is written meanwhile comes later in the ledger, and is searched too.
        with database.read(*schemas) as sql:
            page = ledger.since(sql, seq, _PAGE)
            found = list(holding(sql, page, holds))
            for entry, record in found:
                _list(sql, report, entry, record)
        if not page:
            break
        if found and not dry_run:
            with database.write(*schemas) as sql:
                for entry, _ in found:
                    remove(sql, entry.key)
        seq = page[-1].seq or 0

    if not dry_run:
        with database.write(*schemas) as sql:
            has_synced = bool(sql.value("SELECT 1 FROM cf_servers"))
            for form in sorted(forms) if for_a_team or has_synced else ():
                data = {"fingerprint": Fingerprint.of(form)._asdict()}
                ledger.put(sql, Entry(uuid.uuid4().hex[:20], "erasure", data=data))
            set_meta(sql, WIPE_IS_DUE, 1)  # Even if nothing was found: it may have been deleted.
        wiping.wipe_if_due(database, *schemas)
        report.warnings = _remains(database, text)
        if has_synced and not for_a_team:
            report.warnings.append(
                "The erasure has not reached the team yet. Run `claude-flow agent memory sync URL`."
            )
    return report


def holding(
    sql: Sql, entries: list[Entry], holds: Callable[[bytes], bool]
) -> Iterator[tuple[Entry, dict[str, Any]]]:
    for entry in entries:
        if (record := records.read(sql, entry)) and holds(searchable(records.texts(record))):
            yield entry, record


def remove(sql: Sql, key: str) -> None:
    if entry := ledger.get(sql, key):
        records.delete(sql, entry)
        ledger.advance(entry, entry.version.erased())
        ledger.put(sql, entry)
        set_meta(sql, WIPE_IS_DUE, 1)


def _list(sql: Sql, report: Erasure, entry: Entry, record: dict[str, Any]) -> None:
    record_id = entry.id or ""
    if entry.kind == "note":
        report.notes.append(note_store.id_of(sql, record_id) or 0)
    elif entry.kind == "run":
        report.runs.append(record_id)
    else:
        (report.rules if record["data"].get("kind") == "rule" else report.lessons).append(record_id)


def _remains(database: Database, text: str) -> list[str]:
    return [
        *(
            f"The text is still in the table `{table}`, which another program keeps."
            for table in wiping.other_tables_holding(database, text)
        ),
        *(
            f"{copy} is a copy that `restore` kept, and may hold the text. Delete it."
            for copy in backup.kept_copies(database.path)
        ),
    ]
