"""Writing the page to a file, and never over a database."""

from pathlib import Path

from claude_flow._files import check_output, replacing
from claude_flow.errors import InvalidInputError
from claude_flow.memory.report.page import MARK


def save(page: str, path: Path, database: Path, *, force: bool) -> None:
    try:
        check_output(path, database, MARK, force=force)
        with replacing(path) as file:
            file.write(page)
    except OSError as error:
        raise InvalidInputError(f"Cannot write {path}: {error.strerror}.") from error
    except RuntimeError as error:  # How `resolve` reports a loop of links, before Python 3.13.
        raise InvalidInputError(f"Cannot write {path}: {error}.") from error
