"""Writing the page to a file, and never over a database."""

import re
from pathlib import Path

from claude_flow._files import replacing
from claude_flow.errors import InvalidInputError

_SQLITE_HEADER = b"SQLite format 3"
_SIDE_FILE = re.compile(r"-(?:wal|shm|journal|lock)$")


def save(page: str, path: Path, database: Path) -> None:
    try:
        _check_target(path, database)
        with replacing(path) as file:
            file.write(page)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error
    except RuntimeError as error:  # How `resolve` reports a loop of links, before Python 3.13.
        raise InvalidInputError(f"Cannot write {path}: {error}.") from error


def _check_target(path: Path, database: Path) -> None:
    if str(path) == "-" or (path.exists() and not path.is_file()):
        raise InvalidInputError(f"{path} is not a regular file. Write the page to one.")
    target = path.resolve()
    # A side file may hold commits that its database does not have yet.
    for file in (target, Path(_SIDE_FILE.sub("", str(target)))):
        if file == database.resolve() or _is_database(file):
            raise InvalidInputError(
                f"{path} is a database, or part of one. Write the page to another file."
            )


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER
