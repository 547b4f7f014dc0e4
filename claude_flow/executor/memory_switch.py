"""Which memory an executor uses, and whether it is on."""

from collections import OrderedDict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from claude_flow._files import StrPath
from claude_flow.agentic_flow.client import AgenticFlow
from claude_flow.agentic_flow.reasoningbank import AgenticFlowBackend
from claude_flow.errors import InvalidInputError
from claude_flow.memory.files import MemoryFile, open_memory, shared_memory
from claude_flow.memory.lessons.backend import LessonBackend
from claude_flow.options import AgentExecutionOptions, Backend
from claude_flow.process.deadline import Deadline
from claude_flow.settings.config import ReasoningBankConfig
from claude_flow.settings.location import IN_MEMORY, locate

_REMEMBERED_RUNS = 10_000


@dataclass(frozen=True)
class RunMemory:
    """One memory file, and the way to its lessons."""

    file: MemoryFile
    node: AgenticFlow | None
    """Set when the lessons go through agentic-flow."""
    team_url: str | None = field(default=None, repr=False)
    shares_unscrubbed: bool = False

    def backend(self, deadline: Deadline | None = None) -> LessonBackend:
        if self.node is None:
            return self.file.lessons
        return AgenticFlowBackend(self.node, self.file.lessons, deadline)

    def share(self, *, pull_first: bool = False) -> str | None:
        """Have the file synced soon, if it has a team. Returns any warning."""
        if not self.team_url:
            return None
        return self.file.lessons.share(self.team_url, self.shares_unscrubbed, pull_first=pull_first)


class MemorySwitch:
    """As in the JS executor, memory stays on once a run or `initialize_memory` has turned it on.

    A database that a run names is that run's alone, and changes nothing for later ones.
    """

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
        self._databases = OrderedDict[str, StrPath]()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_in_memory": {}, "_databases": OrderedDict()}

    def at(self, path: StrPath | None, config: ReasoningBankConfig) -> RunMemory:
        """Raises `StoreError` for a file that came with a clone."""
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
        return self.at(None, config) if self._on or config.enabled else None

    def for_run(
        self, options: AgentExecutionOptions, config: ReasoningBankConfig, *, sticky: bool
    ) -> RunMemory | None:
        implying = options.memory_database, options.memory_domain, options.memory_task_id
        is_usual = self._on or config.enabled or any(implying) or options.memory_reflect
        if not (is_usual if options.enable_memory is None else options.enable_memory):
            return None
        self._on |= bool(sticky and options.enable_memory and not options.memory_database)
        if options.memory_scrub is not None:
            config = config.model_copy(update={"pii_scrubbing": options.memory_scrub})
        return self.at(options.memory_database, config)

    def turn_on(self, path: StrPath | None) -> None:
        self._on = True
        if path:
            self._path = locate(path, cwd=self._flow.cwd)

    def remember(self, task_id: str, database: StrPath) -> None:
        """So that feedback finds the run. Only for an id of our making, which no other run has."""
        self._databases[task_id] = database
        if len(self._databases) > _REMEMBERED_RUNS:
            self._databases.popitem(last=False)

    def database_of(self, task_id: str) -> StrPath | None:
        return self._databases.get(task_id) if isinstance(task_id, str) else None
