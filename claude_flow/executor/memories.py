"""Which memory an executor uses, and whether it is on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import get_args

from claude_flow._files import StrPath
from claude_flow.agentic_flow.client import AgenticFlow
from claude_flow.agentic_flow.reasoningbank import AgenticFlowBank
from claude_flow.config import ReasoningBankConfig
from claude_flow.errors import InvalidInputError
from claude_flow.memory.bank import ReasoningBank
from claude_flow.memory.location import locate
from claude_flow.memory.notes import MemoryStore
from claude_flow.models import AgentExecutionOptions, Backend
from claude_flow.process.lifecycle import Deadline


@dataclass(frozen=True)
class Stores:
    """The views of one database file."""

    bank: ReasoningBank
    notes: MemoryStore
    through: AgenticFlow | None

    def lessons(self, deadline: Deadline | None = None) -> ReasoningBank | AgenticFlowBank:
        return AgenticFlowBank(self.through, self.bank, deadline) if self.through else self.bank


class Memories:
    """As in the JS executor, memory stays on once a run or `initialize_memory` has turned it on."""

    def __init__(self, flow: AgenticFlow, backend: Backend) -> None:
        if backend not in get_args(Backend):
            raise InvalidInputError(
                f"memory_backend must be one of {', '.join(get_args(Backend))}."
            )
        through = flow if backend == "agentic-flow" else None

        def open_stores(path: Path, scrub: bool) -> Stores:
            bank = ReasoningBank(path, scrub=scrub, semantic=False if through else None)
            return Stores(bank, MemoryStore(path, scrub=scrub), through)

        self._on = False
        self._path: Path | None = None
        self._flow, self._mutex = flow, Lock()
        self._open: Callable[[Path, bool], Stores] = lru_cache(maxsize=8)(open_stores)

    def at(self, path: StrPath | None, config: ReasoningBankConfig) -> Stores:
        flow = self._flow
        where = locate(path or self._path, setting=config.database, cwd=flow.cwd, env=flow.env)
        with self._mutex:
            return self._open(where, config.pii_scrubbing)

    def if_on(self, config: ReasoningBankConfig) -> Stores | None:
        return self.at(None, config) if self._is_on(config) else None

    def for_run(self, options: AgentExecutionOptions, config: ReasoningBankConfig) -> Stores | None:
        if not (self._is_on(config) if options.enable_memory is None else options.enable_memory):
            return None
        if options.enable_memory and not self._on:
            self.turn_on(options.memory_database)
        return self.at(options.memory_database, config)

    def turn_on(self, path: StrPath | None) -> None:
        self._on = True
        if path:
            self._path = locate(path, cwd=self._flow.cwd)

    def _is_on(self, config: ReasoningBankConfig) -> bool:
        return self._on or config.enabled
