"""`AgentExecutor`."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import Any, Literal

from claude_flow._files import StrPath
from claude_flow._model import Model, Record
from claude_flow.agentic_flow.client import AgenticFlow
from claude_flow.agentic_flow.replies import AgentInfo
from claude_flow.config import ReasoningBankConfig
from claude_flow.errors import InvalidInputError
from claude_flow.executor import remembering
from claude_flow.executor.job import Job, make_job
from claude_flow.executor.loop import Run, with_result
from claude_flow.executor.memories import Memories
from claude_flow.executor.streams import Stream
from claude_flow.hooks import HooksManager
from claude_flow.memory import learning
from claude_flow.memory.models import Consolidation, Memory
from claude_flow.models import AgentExecutionResult, Backend, Options, parse_options
from claude_flow.process.lifecycle import cancel_event
from claude_flow.process.runners import CommandSpec, Runner, split_command
from claude_flow.settings import ProviderManager

Source = Literal["all", "package", "local"]


class _RetrieveOptions(Model, extra="forbid"):
    k: int | None = None
    domain: str | None = None
    min_confidence: float | None = None


class AgentExecutor:
    """Runs agents through agentic-flow. One executor can serve many threads.

    `command` starts agentic-flow, `settings` replaces `~/.claude/settings.json`, and `env` is laid
    over this process's environment.
    """

    def __init__(
        self,
        hooks_manager: HooksManager | None = None,
        *,
        command: CommandSpec | None = None,
        runner: Runner | None = None,
        memory_backend: Backend = "embedded",
        settings: ProviderManager | StrPath | None = None,
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        args = split_command(command) if command else None
        folder, env = Path(cwd).absolute() if cwd else None, dict(env or {})
        if not all(isinstance(text, str) and "\0" not in text for text in [*env, *env.values()]):
            raise InvalidInputError("env must map text to text.")
        if not isinstance(settings, ProviderManager):
            settings = ProviderManager(settings)
        self._hooks = hooks_manager
        self._flow = AgenticFlow(args, runner, folder, env)
        self._settings = settings
        self._memories = Memories(self._flow, memory_backend)

    def execute(self, options: Options | None = None, /, **more: Any) -> AgentExecutionResult:
        """Run an agent. Raises only for invalid options: a failed run is a result."""
        return self._prepare(options, more)(cancel_event())

    def execute_many(
        self, options: Iterable[Options], concurrency: int = 4
    ) -> list[AgentExecutionResult]:
        """Results in the order given. Every item is validated before any is run."""
        if not isinstance(concurrency, int) or concurrency < 1:
            raise InvalidInputError("concurrency must be a whole number, 1 or more.")
        jobs, cancel = [], cancel_event()
        for position, item in enumerate(options):
            try:
                jobs.append(self._job(item, {}))
            except InvalidInputError as error:
                raise InvalidInputError(f"Item {position}: {error}") from None

        def start(run: Run) -> AgentExecutionResult | None:
            return None if cancel.is_set() else run(cancel)

        def results() -> list[AgentExecutionResult]:
            return [result for future in futures if (result := future.result())]

        with ThreadPoolExecutor(concurrency) as pool:
            futures = [pool.submit(copy_context().run, start, self._ready(job)) for job in jobs]
            try:
                return results()
            except KeyboardInterrupt as interrupt:
                cancel.set()
                raise with_result(interrupt, results()) from None
            except BaseException:
                cancel.set()
                raise

    def stream(self, options: Options | None = None, /, **more: Any) -> Stream:
        """Iterate over the answer as it arrives, then read `.result`."""
        return Stream(self._prepare(options, more))

    def list_agents(self, source: Source | None = None) -> list[str]:
        """The names of the agents that can run."""
        if source not in (None, "all", "package", "local"):
            raise InvalidInputError("source must be one of all, package, local.")
        agents = self._flow.catalogue().agents
        return sorted(agent.name for agent in agents if source in (None, "all", agent.source))

    def get_agent_info(self, name: str) -> AgentInfo | None:
        """None if no agent has this name."""
        return next((agent for agent in self._flow.catalogue().agents if agent.name == name), None)

    def initialize_memory(self, db_path: StrPath | None = None) -> None:
        """Create the database if need be, and turn memory on for later runs."""
        self._memories.at(db_path, self._config()).lessons().initialize()
        self._memories.turn_on(db_path)

    def retrieve_memories(
        self, task: str, options: Mapping[str, Any] | None = None, /, **more: Any
    ) -> list[Memory]:
        """Lessons for a task, by `k`, `domain` and `min_confidence`. Empty while memory is off."""
        asked, config = _RetrieveOptions._checked({**(options or {}), **more}), self._config()
        if not (stores := self._memories.if_on(config)):
            return []
        k = remembering.given(asked.k, config.retrieval_k)
        floor = remembering.given(asked.min_confidence, config.min_confidence)
        return stores.lessons().retrieve(task, k, asked.domain, floor)

    def learn_from_execution(
        self,
        task_id: str,
        result: AgentExecutionResult | Mapping[str, Any],
        memories: Sequence[Memory | Mapping[str, Any]] = (),
    ) -> list[str]:
        """Learn from a result as `execute` does, and return the ids of any new lessons."""
        config = self._config()
        if not (stores := self._memories.if_on(config)):
            return []
        used = [memory["id"] for memory in memories]
        result = AgentExecutionResult._checked(result)
        run = remembering.trajectory(task_id, result, used, result.verified is not None)
        learned = stores.lessons()._learn(learning.compact(run, scrubbing=config.pii_scrubbing))
        remembering.count_task(stores, config)
        return learned.new

    def feedback(self, task_id: str, success: bool, note: str | None = None) -> list[Memory]:
        """Correct an earlier run's verdict, and return its lessons as they now read."""
        return self._memories.at(None, self._config()).bank.feedback(task_id, success, note)

    def consolidate_memories(self, *, dry_run: bool = False) -> Consolidation | None:
        """None while memory is off."""
        stores = self._memories.if_on(self._config())
        return stores.lessons().consolidate(dry_run=dry_run) if stores else None

    def get_memory_stats(self) -> Record:
        if not (stores := self._memories.if_on(self._config())):
            return Record(enabled=False, totalMemories=0)
        return Record(enabled=True, **stores.lessons().stats().model_dump(by_alias=True))

    executeMany = execute_many
    listAgents = list_agents
    getAgentInfo = get_agent_info
    initializeMemory = initialize_memory
    retrieveMemories = retrieve_memories
    learnFromExecution = learn_from_execution
    consolidateMemories = consolidate_memories
    getMemoryStats = get_memory_stats

    def _config(self) -> ReasoningBankConfig:
        return self._settings.get_config().reasoningbank

    def _prepare(self, options: Options | None, more: Mapping[str, Any]) -> Run:
        return self._ready(self._job(options, more))

    def _job(self, options: Options | None, more: Mapping[str, Any]) -> Job:
        return make_job(parse_options(options, more), self._settings, self._flow)

    def _ready(self, job: Job) -> Run:
        memory = self._memories.for_run(job.options, job.config.reasoningbank)
        return Run(job, self._flow, self._hooks, None if job.problem else memory)
