"""Reading files as people save them, and replacing them without a half-written moment."""

import codecs
import errno
import io
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

StrPath = str | os.PathLike[str]


def cache_dir() -> Path:
    """Where agentic-flow and the embedding model are kept."""
    if chosen := os.environ.get("CLAUDE_FLOW_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("claude-flow")


def model_dir() -> Path:
    return cache_dir() / "minilm"


def is_writable(path: Path) -> bool:
    """A file marked read-only is respected even by root."""
    return os.access(path, os.W_OK) and bool(path.stat().st_mode & 0o222)


def encoding_of(start: bytes) -> str:
    """UTF-16 if a byte order mark says so, else UTF-8. Either way the mark is dropped."""
    utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return "utf-16" if utf16 else "utf-8-sig"


def open_text(path: Path, errors: str = "strict") -> TextIO:
    """Open for reading, whatever the byte order mark and line endings."""
    raw = path.open("rb")
    return io.TextIOWrapper(raw, encoding=encoding_of(raw.peek(2)), errors=errors)


def read_text(path: Path, *, megabytes: int, errors: str = "strict") -> str:
    """The whole file, or `OSError` if it is too large. In pieces, to allocate what it needs."""
    text = io.StringIO()
    with open_text(path, errors) as file:
        while piece := file.read(2**14):
            text.write(piece)
            if text.tell() > megabytes * 2**20:
                raise OSError(errno.EFBIG, f"it is over the limit of {megabytes} MB")
    return text.getvalue()


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """Write a file atomically, through symlinks, keeping its mode and owner. New files get 600."""
    target = path.resolve()
    handle, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    draft = Path(name)
    try:
        with os.fdopen(handle, "w", encoding="utf-8", errors="backslashreplace") as file:
            yield file
            file.flush()
            os.fsync(handle)
        if target.exists():
            old, new = target.stat(), draft.stat()
            if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
                os.chown(draft, old.st_uid, old.st_gid)
            draft.chmod(old.st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
