"""Which memory an executor uses, and whether it is on.

The stores are slow to import, so a run from the CLI loads them only if it opens one.
`AgentExecutor` loads them up front: filelock cannot be imported while another thread forks.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from claude_flow._files import StrPath
from claude_flow._fork import no_fork
from claude_flow.agentic_flow.client import AgenticFlow
from claude_flow.errors import InvalidInputError
from claude_flow.memory.location import IN_MEMORY, locate
from claude_flow.options import AgentExecutionOptions, Backend
from claude_flow.process.deadline import Deadline
from claude_flow.settings.config import ReasoningBankConfig

if TYPE_CHECKING:
    from claude_flow.memory.files import MemoryFile
    from claude_flow.memory.lessons.backend import LessonBackend


@dataclass(frozen=True)
class RunMemory:
    """One memory file, and the way to its lessons."""

    file: "MemoryFile"
    node: AgenticFlow | None
    """Set when the lessons go through agentic-flow."""
    team_url: str | None = field(default=None, repr=False)
    shares_unscrubbed: bool = False

    def backend(self, deadline: Deadline | None = None) -> "LessonBackend":
        if self.node is None:
            return self.file.lessons
        with no_fork():
            from claude_flow.agentic_flow.reasoningbank import AgenticFlowBackend

        return AgenticFlowBackend(self.node, self.file.lessons, deadline)

    def share(self) -> str | None:
        """Have the file synced soon, if there is a team. Returns why its last sync failed."""
        if not self.team_url:
            return None
        with no_fork():
            from claude_flow.memory.sync import background

        path = self.file.lessons.path
        return background.ask(path, self.team_url, unscrubbed=self.shares_unscrubbed)


class MemorySwitch:
    """As in the JS executor, memory stays on once a run or `initialize_memory` has turned it on."""

    def __init__(self, flow: AgenticFlow, backend: Backend) -> None:
        if backend not in get_args(Backend):
            choices = ", ".join(get_args(Backend))
            raise InvalidInputError(f"memory_backend must be one of {choices}.")
        self._flow = flow
        self._node = flow if backend == "agentic-flow" else None
        self._on = False
        self._path: Path | None = None
        self._in_memory: dict[bool, MemoryFile] = {}
        """A `:memory:` database is this executor's alone, and is not pickled."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_in_memory": {}}

    def at(self, path: StrPath | None, config: ReasoningBankConfig) -> RunMemory:
        with no_fork():
            from claude_flow.memory.files import open_memory, shared_memory

        flow, scrub, keywords_only = self._flow, config.pii_scrubbing, self._node is not None
        where = locate(path or self._path, setting=config.database, cwd=flow.cwd, env=flow.env)
        if where != IN_MEMORY:
            file = shared_memory(where, scrub=scrub, keywords_only=keywords_only)
            return RunMemory(file, self._node, config.team_url(flow.env), config.sync_unscrubbed)
        if scrub not in self._in_memory:
            file = open_memory(where, scrub=scrub, keywords_only=keywords_only)
            self._in_memory.setdefault(scrub, file)
        return RunMemory(self._in_memory[scrub], self._node)

    def if_on(self, config: ReasoningBankConfig) -> RunMemory | None:
        return self.at(None, config) if self._is_on(config) else None

    def for_run(
        self, options: AgentExecutionOptions, config: ReasoningBankConfig, *, sticky: bool
    ) -> RunMemory | None:
        if not (self._is_on(config) if options.enable_memory is None else options.enable_memory):
            return None
        if sticky and options.enable_memory and not self._on:
            self.turn_on(options.memory_database)
        if options.memory_scrub is not None:
            config = config.model_copy(update={"pii_scrubbing": options.memory_scrub})
        return self.at(options.memory_database, config)

    def turn_on(self, path: StrPath | None) -> None:
        self._on = True
        if path:
            self._path = locate(path, cwd=self._flow.cwd)

    def _is_on(self, config: ReasoningBankConfig) -> bool:
        return self._on or config.enabled
