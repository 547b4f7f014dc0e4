"""What the adapter prints, as models, and the reader that collects it. Unknown fields are fine."""

import re
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, ValidationError

from claude_flow._model import Model, suggest
from claude_flow.errors import AgentError, ErrorKind

MAX_ANSWER_BYTES = 64 * 2**20
_MAX_LINE_BYTES = 3 * MAX_ANSWER_BYTES  # Room for JSON's escapes.
_EVENT_LINE = re.compile(rb'^\{"event".*\n', re.MULTILINE)


class Usage(Model):
    input_tokens: NonNegativeInt | None = None
    output_tokens: NonNegativeInt | None = None
    cost: NonNegativeFloat | None = None


class Event(Model):
    """One line of the adapter's output."""

    event: Literal["ready", "text", "done", "error"]
    version: str = ""
    text: str = ""
    usage: Usage = Field(default_factory=Usage)
    truncated: bool = False
    data: Any = None
    kind: ErrorKind = "crashed"
    message: str = ""
    retry_after: float = 0
    skipped: list[str] = Field(default_factory=list)


class AgentInfo(Model):
    """An agent that can run."""

    name: str
    description: str = ""
    category: str = ""
    source: Literal["package", "local"] = "package"
    path: str = ""
    system_prompt: str = Field(default="", repr=False)


class Catalogue(Model):
    agents: list[AgentInfo]
    skipped: list[str] = Field(default_factory=list)

    def explain_missing(self, name: str) -> str:
        near = suggest(name, (agent.name for agent in self.agents))
        message = f"There is no agent named {name!r}.{near} `claude-flow agent agents` lists them."
        message += " Local agents are read from .claude/agents in the working folder."
        return " ".join([message, *explain_skipped(self.skipped)])


def explain_skipped(paths: list[str]) -> list[str]:
    need = "it needs a header between `---` lines, with a `description` and a unique `name`"
    return [f"{path} was skipped: {need}." for path in paths[:10]]


@dataclass
class Reply:
    """Everything that came of one call. A failed call keeps the text that had arrived."""

    text: str = ""
    last: Event = field(default_factory=lambda: Event(event="error"))
    error: AgentError | None = None
    version: str | None = None
    exit_code: int | None = None
    stderr: str = ""
    warnings: list[str] = field(default_factory=list)

    def raise_for_error(self) -> None:
        if self.error:
            raise detached(self.error)


def detached(error: AgentError) -> AgentError:
    """A copy with no traceback. One would lead back to the reply, and keep its run in memory."""
    twin = copy(error)
    twin.__cause__ = error.__cause__ and error.__cause__.with_traceback(None)
    return twin


class EventReader:
    """Turns stdout, cut anywhere, into events. Lines that are not events are passed over."""

    def __init__(
        self,
        on_text: Callable[[str], None] | None = None,
        on_ready: Callable[[], None] | None = None,
    ) -> None:
        self.version: str | None = None
        self.last: Event | None = None
        self._on_text, self._on_ready = on_text, on_ready
        self._pieces: list[str] = []
        self._line = bytearray()
        self._stray = 0

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def feed(self, chunk: bytes) -> None:
        whole, newline, rest = chunk.rpartition(b"\n")
        if newline:
            lines, self._line = self._line + whole + newline, bytearray()
            self._stray += len(lines)
            for found in _EVENT_LINE.finditer(lines):
                self._read(found[0])
        self._line += rest
        if len(self._line) > _MAX_LINE_BYTES or self._stray > MAX_ANSWER_BYTES:
            raise AgentError("The output is over the limit of 64 MB.", "too_large")

    def close(self) -> None:
        self.feed(b"\n")

    def _read(self, line: bytes) -> None:
        if self.last is not None:
            return
        self._stray -= len(line)
        try:
            event = Event.model_validate_json(line)
        except ValidationError:  # Text may have been lost, so a later `done` must not count.
            message = "A line of the adapter's reply was not valid."
            event = Event(event="error", kind="protocol", message=message)
        if event.event == "ready":
            self.version = event.version
            if self._on_ready:
                self._on_ready()
        elif event.event == "text":
            self._pieces.append(event.text)
            if self._on_text:
                self._on_text(event.text)
        else:
            self.last = event
