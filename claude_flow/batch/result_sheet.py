"""A batch's results as the user's own sheet with columns added, and that sheet corrected."""

import csv
import hashlib
import json
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

from claude_flow._files import StrPath, drafting
from claude_flow.bank.reasoning_bank import ReasoningBank
from claude_flow.batch.sheets import NoColumn, Sheet
from claude_flow.errors import InvalidInputError
from claude_flow.memory.cleaning import ANSWER_LIMIT, Cleaner
from claude_flow.result import AgentExecutionResult

_FORMULA = re.compile(r"(?![-+]?\d+(?:[.,]\d+)?\Z)'*(?:[\t\r]|\s*[=+@＝＋－＠-])")
_OURS = ("passed", "cost", "error", "task_id")
_NOT_RUN = json.dumps(["", {}, ["", "", "not_run", ""]])
_MOST_FIELDS = 200


class ResultSheet:
    """Collects results, and on leaving its `with` block writes every row, in order, to `path`.

    Args:
        sheet: The input.
        path: The CSV file. A batch should resume from `checkpoint`, which is beside it.
        force: Replace a file that is not as an earlier batch left it.
    """

    def __init__(self, sheet: Sheet, path: StrPath, *, force: bool = False) -> None:
        self._sheet, self._path = sheet, Path(path)
        self.checkpoint = self._path.with_name(f"{self._path.name}.checkpoint.jsonl")
        self._seal = self._path.with_name(f".{self._path.name}.written")
        if self._path.resolve() == sheet.path.resolve():
            raise InvalidInputError(f"{path} is the input. Write the results to another file.")
        if self._path.exists() and not (self._path.is_file() and (force or self._is_ours())):
            raise InvalidInputError(
                f"{path} is not as a batch left it, and may hold someone's corrections. Write to "
                "another file, or pass --force."
            )
        self._fields: dict[str, None] = {}
        self._has_text = self._has_ids = False
        # A nameless database on disk, so that memory does not grow with the batch.
        self._results = sqlite3.connect("")
        self._results.execute("CREATE TABLE results (row INTEGER PRIMARY KEY, cells)")

    def add(self, index: int, result: AgentExecutionResult) -> None:
        """Take the result of the row with this index."""
        value = json.loads(result.output) if result.parsed is not None else None
        is_spread = isinstance(value, dict) and len(self._fields.keys() | value) <= _MOST_FIELDS
        fields = value if isinstance(value, dict) and is_spread else {}
        self._fields |= dict.fromkeys(fields)
        self._has_text |= bool(result.output) and not fields
        self._has_ids |= bool(result.task_id)
        passed = "" if result.success and result.verified is None else ("no", "yes")[result.success]
        cost = "" if result.cost is None else f"{result.cost:.6f}"
        ours = [passed, self._number(cost), result.error_kind or "", result.task_id or ""]
        fields = {
            name: self._number(repr(each)) if isinstance(each, float) else each
            for name, each in fields.items()
        }
        cells = json.dumps(["" if fields else result.output, fields, ours])
        self._results.execute("REPLACE INTO results VALUES (?, ?)", (index, cells))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        with closing(self._results):
            if not self._results.execute("SELECT 1 FROM results").fetchone():
                return
            # The mark at the start tells a spreadsheet program that this is UTF-8.
            with (
                drafting(self._path) as draft,
                draft.open(
                    "w", encoding="utf-8-sig", errors="backslashreplace", newline=""
                ) as file,
            ):
                writer = csv.writer(file, delimiter=self._sheet.separator)
                writer.writerows(map(_as_text, row) for row in self._table())
            self._seal.write_text(_digest(self._path))

    def _table(self) -> Iterator[list[object]]:
        names = {tuple(name for name, _ in row.cells): None for row in self._sheet.rows()}
        theirs = (
            next(iter(names))
            if len(names) == 1
            else [*dict.fromkeys(n for each in names for n in each)]
        )
        # After an `answer` of the user's comes ours, even if empty: the last is read back.
        has_text = self._has_text or not self._fields or any(_is_named(n, "answer") for n in theirs)
        ours = _OURS[: 3 + self._has_ids]
        taken = {name.casefold() for name in (*theirs, *_OURS, "answer", "note")}
        fields = [f"answer_{name}" if name.casefold() in taken else name for name in self._fields]
        yield [
            *theirs,
            *(_unused(each, theirs) for each in ("answer",) * has_text),
            *fields,
            *(_unused(each, theirs) for each in ours),
        ]
        for index, row in enumerate(self._sheet.rows()):
            found = self._results.execute(
                "SELECT cells FROM results WHERE row = ?", [index]
            ).fetchone()
            text, values, figures = json.loads(found[0] if found else _NOT_RUN)
            own = (
                [v for _, v in row.cells]
                if len(names) == 1
                else [dict(row.cells).get(name) for name in theirs]
            )
            yield [
                *own,
                *[text] * has_text,
                *(values.get(name) for name in self._fields),
                *figures[: len(ours)],
            ]

    def _number(self, written: str) -> str:
        """Where semicolons separate cells, a spreadsheet program would take 3.5 for a date."""
        return written.replace(".", ",") if self._sheet.separator == ";" else written

    def _is_ours(self) -> bool:
        is_sealed = self._seal.is_file() and self._seal.read_text() == _digest(self._path)
        return is_sealed or not self._path.stat().st_size


def learn_from_sheet(file: StrPath, bank: ReasoningBank) -> int:
    """Give feedback on each row of a batch's CSV whose answer was changed, or that got a note.

    Returns how many there were. If a row names no recorded run, none is learned.
    """
    try:
        sheet = Sheet(file, task="task_id")
    except NoColumn:
        raise InvalidInputError(
            f"{file} has no `task_id` column. A batch adds it when memory is on."
        ) from None
    corrections = list(_corrections(sheet, bank))
    for task_id, answer, note in corrections:
        bank.feedback(task_id, False, note, answer=answer)
    return len(corrections)


def _corrections(sheet: Sheet, bank: ReasoningBank) -> Iterator[tuple[str, str | None, str | None]]:
    for row in sheet.rows():
        cells = {name.casefold(): _as_typed(str(value or "")) for name, value in row.cells}
        if not (task_id := _ours(cells, "task_id").strip()):
            continue
        if not (run := bank.get_run(task_id)):
            raise InvalidInputError(
                f"{sheet.path}, line {row.line}: no run {task_id} is recorded in "
                f"{bank.path}. Nothing was learned."
            )
        try:
            answer = _changed_answer(cells, run.answer)
        except ValueError as error:
            message = f"{sheet.path}, line {row.line}: {error} Nothing was learned."
            raise InvalidInputError(message) from None
        # A `note` to the left of our columns came with the user's input.
        added = takewhile(lambda cell: not _is_named(cell[0], "task_id"), reversed(row.cells))
        note = next((str(v or "").strip() for name, v in added if _is_named(name, "note")), "")
        if answer or note:
            yield task_id, answer, note or None


def _changed_answer(cells: dict[str, str], recorded: str) -> str | None:
    if text := _ours(cells, "answer").replace("\r\n", "\n").strip():
        return None if _is_same(text, recorded) else text
    fields: Any = None
    with suppress(ValueError, RecursionError):
        fields = json.loads(recorded)
    if not isinstance(fields, dict):
        return None
    now = dict(fields)
    for name, value in fields.items():
        cell = cells.get(f"answer_{name}".casefold(), cells.get(name.casefold()))
        if cell and not _is_same(cell, _written(value)):
            now[name] = cell if isinstance(value, str) else _value(cell)
            if isinstance(now[name], str) and not isinstance(value, str | None):
                raise ValueError(f"`{name}` needs a value like {_written(value)}, not {cell!r}.")
    return None if now == fields else json.dumps(now, ensure_ascii=False)


def _is_same(cell: str, written: str) -> bool:
    """A spreadsheet program rewrites `true` as `TRUE`, and `12.50` as `12.5` or `12,5`.

    The memory holds an answer cut and perhaps scrubbed, so the cell is compared in those forms.
    """
    forms = (Cleaner(scrubs).excerpt(cell, ANSWER_LIMIT).text.split() for scrubs in (False, True))
    values = _value(cell), _value(written)
    return written.split() in forms or (not isinstance(values[0], str) and values[0] == values[1])


def _value(cell: str) -> object:
    text = re.sub(r"^(-?\d+),(\d+(?:[eE][-+]?\d+)?)$", r"\1.\2", cell.strip())
    with suppress(ValueError, RecursionError):
        return json.loads(text.lower() if text.isalpha() else text or "null")
    return cell


def _ours(cells: dict[str, str], name: str) -> str:
    """Where the user had a column of this name too, ours is the last."""
    return ["", *(value for column, value in cells.items() if _is_named(column, name))][-1]


def _is_named(column: str, name: str) -> bool:
    return bool(re.fullmatch(rf"(?i){name}(_\d+)?", column))


def _unused(name: str, theirs: Sequence[str]) -> str:
    taken = {each.casefold() for each in theirs}
    return next(
        each
        for each in (name, *(f"{name}_{n}" for n in range(2, len(taken) + 3)))
        if each not in taken
    )


def _written(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_text(value: object) -> str:
    """An apostrophe keeps a spreadsheet program from running it as a formula."""
    return f"'{text}" if _FORMULA.match(text := _written(value)) else text


def _as_typed(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
