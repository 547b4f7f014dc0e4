"""A batch's input file: JSON Lines, or CSV as spreadsheets save it."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice, product
from pathlib import Path
from typing import Any

from claude_flow._files import open_text
from claude_flow.errors import InvalidInputError
from claude_flow.options import MAX_TASK_BYTES

Row = tuple[int, dict[str, Any]]
"""A line number, and the columns that we know."""

_COLUMNS = ("task", "id", "context", "expected")
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"  # For a file of one column, where a comma is part of the task.
_LINES_ABOVE_THE_HEADER, _LONGEST_HEADER = 50, 10_000
_LONGEST_LINE = 3 * MAX_TASK_BYTES


def read_rows(path: Path) -> Iterator[Row]:
    """Raises `InvalidInputError`, naming the line, for one that cannot be read."""
    if not path.is_file():
        raise InvalidInputError(f"{path} is not a file. A batch reads its input twice.")
    top = list(islice(_lines(path), _LINES_ABOVE_THE_HEADER))
    first = next((line.strip() for line in top if line.strip()), "")
    suffix = path.suffix.lower()
    if suffix in (".json", ".jsonl", ".ndjson") or (suffix != ".csv" and first.startswith("{")):
        return _json_rows(path)
    return _csv_rows(path, *_find_header(path, top))


def _lines(path: Path) -> Iterator[str]:
    try:
        with open_text(path, errors="surrogateescape", newline="") as file:
            for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), ""), 1):
                if len(line) == _LONGEST_LINE:
                    raise _bad(path, number, "it is over the limit of 30 MB.")
                if "\0" in line or line.encode(errors="replace").decode() != line:
                    raise _bad(path, number, 'it is not UTF-8 text. Save the file as "CSV UTF-8".')
                yield line.removeprefix("\ufeff").removesuffix("\x1a")
    except UnicodeError:
        raise InvalidInputError(f"{path} is not valid UTF-16.") from None


def _json_rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(_lines(path), 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise _bad(path, number, "it is not one JSON object, as JSON Lines needs.")
        yield number, _known(path, number, record.items())


def _find_header(path: Path, top: list[str]) -> tuple[int, str]:
    """How many lines stand above the header, and its separator."""
    headers = []
    for (above, line), separator in product(enumerate(top), _SEPARATORS):
        cells = next(
            csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True), []
        )
        known = {cell.strip().lower() for cell in cells} & {*_COLUMNS}
        if "task" in known:
            headers.append((-len(known), above, separator if len(cells) > 1 else _NO_SEPARATOR))
    if not headers:
        raise InvalidInputError(f"{path} has no header with a column named `task`.")
    return min(headers)[1:]  # A title may say "Task" too, but the header has more of our columns.


def _csv_rows(path: Path, above: int, separator: str) -> Iterator[Row]:
    csv.field_size_limit(_LONGEST_LINE)
    lines = islice(_lines(path), above, None)
    # Spaces after a separator are padding only in a file whose header is padded too.
    is_padded = f"{separator} " in (first := next(lines))
    reader = csv.reader(
        chain([first], lines), delimiter=separator, skipinitialspace=is_padded, strict=True
    )
    number = above + 1
    try:
        header = [cell.strip() for cell in next(reader)]
        while header and not header[-1]:
            header.pop()
        while True:
            number = above + reader.line_num + 1
            if (row := next(reader, None)) is None:
                return
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise _bad(
                    path,
                    number,
                    f"it has more cells than the header. Quote any with a {separator!r}.",
                )
            if any(cells) and cells[: len(header)] != header:
                # What the model reads is kept exactly, since indentation can mean something.
                kept = [
                    raw if name.lower() in ("task", "context") and cell else cell
                    for name, raw, cell in zip(header, row, cells, strict=False)
                ]
                yield number, _known(path, number, zip(header, kept, strict=False))
    except csv.Error as error:
        raise _bad(path, number, f"its quotes do not match ({error}).") from None


def _known(path: Path, number: int, cells: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    known: dict[str, Any] = {}
    for name, value in cells:
        if (column := name.strip().lower()) in known:
            raise _bad(path, number, f"there are two columns named `{column}`.")
        if column in _COLUMNS:
            known[column] = value
    return {column: value for column, value in known.items() if value not in ("", None)}


def _bad(path: Path, number: int, problem: str) -> InvalidInputError:
    return InvalidInputError(f"{path}, line {number}: {problem} Nothing was run.")
