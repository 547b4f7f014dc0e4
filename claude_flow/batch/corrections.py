"""Learning from a batch's sheet that a person has corrected."""

import json
import logging
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile
from typing import Any

from claude_flow._files import StrPath
from claude_flow._text import clip, count, json_text
from claude_flow.bank.reasoning_bank import ReasoningBank
from claude_flow.batch.cells import as_typed, is_named, is_reformatted, value_of, written
from claude_flow.batch.sheets import NoColumn, Sheet
from claude_flow.errors import InvalidInputError
from claude_flow.memory.cleaning import ANSWER_LIMIT, FEEDBACK_LIMIT, Cleaner
from claude_flow.views import RunRecord

_REFORMATTED = "a value differs only as a spreadsheet program would save it, and was not learned"
_OVERRULED = "the answer has been corrected since, and that correction stays"
_REMEDY = (
    "If you meant it, run `claude-flow agent memory feedback TASK_ID --failure --answer TEXT`."
)
log = logging.getLogger("claude_flow")


def learn_from_sheet(file: StrPath, bank: ReasoningBank) -> int:
    """Give feedback on each row of a batch's CSV that has a new answer or a new note.

    Returns how many there were. If a row names no recorded run, none is learned.
    """
    try:
        sheet = Sheet(file, task="task_id")
    except NoColumn:
        raise InvalidInputError(
            f"{file} has no `task_id` column. A batch adds it when memory is on."
        ) from None
    corrections, doubts = [], defaultdict[str, list[int]](list)
    for row in sheet.rows():
        cells = {name.casefold(): as_typed(str(value or "")) for name, value in row.cells}
        if not (task_id := _ours(cells, "task_id").strip()):
            continue
        # A `note` to the left of our columns came with the user's input.
        added = takewhile(lambda cell: not is_named(cell[0], "task_id"), reversed(row.cells))
        note = next((str(v or "").strip() for name, v in added if is_named(name, "note")), "")
        try:
            if not (run := bank.get_run(task_id)):
                raise ValueError(f"no run {task_id} is recorded in {bank.path}.")
            reading = _Reading(cells, run)
            answer = reading.new_answer()
        except ValueError as error:
            message = f"{sheet.path}, line {row.line}: {error} Nothing was learned."
            raise InvalidInputError(message) from None
        for doubt in reading.doubts:
            doubts[doubt].append(row.line)
        new_note = note if _is_new(note, run) else None
        if answer or new_note:
            corrections.append((task_id, answer, new_note))
    for doubt, lines in doubts.items():
        rows = count(len(lines), "row")
        log.warning(
            "In %s of %s, first on line %d, %s. %s", rows, sheet.path, lines[0], doubt, _REMEDY
        )
    for task_id, answer, new_note in corrections:
        bank.feedback(task_id, False, new_note, answer=answer)
    return len(corrections)


class _Reading:
    """One row's answer, beside what the memory knows of its run."""

    def __init__(self, cells: dict[str, str], run: RunRecord) -> None:
        self._cells, self._run = cells, run
        self.doubts: set[str] = set()

    def new_answer(self) -> str | None:
        """None if the run gave it or has been told it. A stale copy of the sheet undoes nothing."""
        run, text = self._run, _ours(self._cells, "answer").replace("\r\n", "\n").strip()
        answer = self._text(text, run.answer) if text else self._fields()
        if not answer or _is_same(answer, run.right_answer or run.answer):
            return None
        earlier = [run.answer, *filter(None, (each.right_answer for each in run.verdicts))]
        if any(_is_same(answer, each) for each in earlier):
            self.doubts.add(_OVERRULED)
            return None
        return answer

    def _text(self, cell: str, recorded: str) -> str:
        if cell == recorded or not is_reformatted(cell, recorded):
            return cell
        self.doubts.add(_REFORMATTED)
        return recorded

    def _fields(self) -> str | None:
        """From the cells, since what is recorded may have been scrubbed."""
        if not isinstance(recorded := _parsed(self._run.answer), dict):
            return None
        return json_text({name: self._field(name, value) for name, value in recorded.items()})

    def _field(self, name: str, recorded: object) -> object:
        cell = self._cells.get(f"answer_{name}".casefold(), self._cells.get(name.casefold()))
        if cell is None or cell.split() == written(recorded).split():
            return recorded
        if not cell.strip():
            raise ValueError(f'`{name}` was cleared. Write null for no value, or "" for no text.')
        value = value_of(cell)
        if isinstance(recorded, str):
            return value if cell in ("null", '""') else self._text(cell, recorded)
        if value == recorded or is_reformatted(cell, written(recorded)):
            return recorded
        if isinstance(value, str) and recorded is not None:
            raise ValueError(f"`{name}` needs a value like {written(recorded)}, not {cell!r}.")
        return value


def _is_new(note: str, run: RunRecord) -> bool:
    """Said again, an old note would bring back a rule that has been replaced or forgotten."""
    said = {each.feedback for each in run.verdicts if each.by == "person"}
    return bool(note) and clip(note, FEEDBACK_LIMIT) not in said


def _is_same(answer: str, recorded: str) -> bool:
    """The memory holds an answer cut and perhaps scrubbed, so it is compared in those forms."""
    forms = [Cleaner(scrubs).excerpt(answer, ANSWER_LIMIT).text for scrubs in (False, True)]
    if isinstance(structure := _parsed(recorded), dict | list):
        return structure in map(_parsed, forms)
    return recorded.split() in map(str.split, forms)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return None


def _ours(cells: dict[str, str], name: str) -> str:
    """Where the user had a column of this name too, ours is the last."""
    return ["", *(value for column, value in cells.items() if is_named(column, name))][-1]
