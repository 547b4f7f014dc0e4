"""`AgentExecutor`."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, TypeVar, Unpack, overload

from claude_flow._files import StrPath
from claude_flow._model import Model, checked
from claude_flow.agentic_flow.catalogue import AgentInfo
from claude_flow.agentic_flow.client import AgenticFlow
from claude_flow.agentic_flow.pool import pool
from claude_flow.batch import eager
from claude_flow.batch.lazy import LazyBatch, Numbered
from claude_flow.errors import InvalidInputError
from claude_flow.executor import remembering
from claude_flow.executor.job import Job, Planner
from claude_flow.executor.memory_switch import MemorySwitch, RunMemory
from claude_flow.executor.run import run
from claude_flow.executor.streams import Stream
from claude_flow.hooks import HooksManager
from claude_flow.memory.files import close_shared
from claude_flow.memory.lessons import teaching
from claude_flow.memory.lessons.models import Consolidation, Memory, MemoryStats, Trajectory
from claude_flow.memory.sync import background
from claude_flow.options import Backend, Options, RunOptions, UntypedRunOptions, parse_options
from claude_flow.process.deadline import current_cancellation
from claude_flow.process.runners import CommandSpec, Runner, split_command
from claude_flow.result import AgentExecutionResult
from claude_flow.settings.config import ReasoningBankConfig
from claude_flow.settings.manager import ProviderManager

T = TypeVar("T")
Source = Literal["all", "package", "local"]


class _RetrieveOptions(Model, extra="forbid"):
    k: int | None = None
    domain: str | None = None
    min_confidence: float | None = None


class _RetrieveKeywords(TypedDict, total=False):
    k: int | None
    domain: str | None
    min_confidence: float | None
    minConfidence: float | None


class AgentExecutor:
    """Runs agents through agentic-flow. It is cheap to make, and threads can share one.

    Args:
        hooks_manager: Hears of each run before it starts and when it ends.
        command: Starts agentic-flow, in place of the pinned copy. Each call gets its own process.
        runner: Starts child processes. With one, each call gets its own process.
        memory_backend: Who keeps the lessons: this process, or agentic-flow's own library.
        settings: The settings, or their file, in place of `~/.claude/settings.json`.
        cwd: Where to look for local agents, `.env` and the memory.
        env: Variables to lay over this process's own.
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
        flow = AgenticFlow(args, runner, folder, env)
        self._planner = Planner(flow, settings, hooks_manager, MemorySwitch(flow, memory_backend))

    @overload
    def execute(
        self,
        options: Options | None = None,
        /,
        *,
        output_type: type[T],
        **more: Unpack[UntypedRunOptions],
    ) -> "AgentExecutionResult[T]": ...  # Unquoted, pydantic would build a class at import.

    @overload
    def execute(
        self, options: Options | None = None, /, **more: Unpack[RunOptions]
    ) -> AgentExecutionResult: ...

    def execute(self, options: Options | None = None, /, **more: Any) -> AgentExecutionResult:
        """Run an agent. Raises only for invalid options: a failed run is a result.

        Args:
            options: A mapping or an `AgentExecutionOptions`. It needs `agent` and `task`.
            more: Options as keywords, which take precedence.
        """
        return run(self._planner.plan(parse_options(options, more)), current_cancellation())

    def execute_many(
        self, options: Iterable[Options], concurrency: int = 4
    ) -> list[AgentExecutionResult]:
        """Run several, and return their results in the order given.

        Args:
            options: The options of each run. All are validated before any is run.
            concurrency: How many run at once.
        """
        _check_concurrency(concurrency)
        jobs = eager.plan_all(self._planner, options)
        return eager.run_all(jobs, concurrency, current_cancellation())

    def iter_many(
        self,
        items: Iterable[Options],
        concurrency: int = 4,
        *,
        max_cost: float | None = None,
        checkpoint: StrPath | None = None,
    ) -> Generator[Numbered, None, None]:
        """Run any number, and yield each item's index and result as it finishes.

        Args:
            items: The options of each run, taken as they are needed. A mapping may also have an
                `id`, and an `expected` answer to check against and to teach.
            concurrency: How many run at once.
            max_cost: US dollars. No request is sent that could take the total past this.
            checkpoint: A file for the results. Items that it holds already are not run again.
        """
        return self._batch(concurrency, max_cost, checkpoint).results(items)

    def stream(self, options: Options | None = None, /, **more: Unpack[RunOptions]) -> Stream:
        """Iterate over the answer as it arrives, then read `.result`. Takes what `execute` does."""
        return Stream(self._planner.plan(parse_options(options, more)))

    def list_agents(self, source: Source | None = None) -> list[str]:
        """The names of the agents that can run. `source` keeps to packaged or to local ones."""
        if source not in (None, "all", "package", "local"):
            raise InvalidInputError("source must be one of all, package, local.")
        agents = self._planner.flow.catalogue().agents
        return sorted(agent.name for agent in agents if source in (None, "all", agent.source))

    def get_agent_info(self, name: str) -> AgentInfo | None:
        """The agent called `name`, with its system prompt, or None if there is none."""
        agents = self._planner.flow.catalogue().agents
        return next((agent for agent in agents if agent.name == name), None)

    def initialize_memory(self, db_path: StrPath | None = None) -> None:
        """Create the database if need be, and turn memory on for later runs.

        Args:
            db_path: The database for those runs, in place of the usual one.
        """
        self._planner.memory.at(db_path, self._config()).backend().initialize()
        self._planner.memory.turn_on(db_path)

    def retrieve_memories(
        self,
        task: str,
        options: Mapping[str, Any] | None = None,
        /,
        **more: Unpack[_RetrieveKeywords],
    ) -> list[Memory]:
        """The lessons that bear on a task, best first. Empty while memory is off.

        Args:
            task: The text to match.
            options: `k`, `domain` and `min_confidence`, as for `ReasoningBank.retrieve`.
            more: The same as keywords. The defaults come from the settings.
        """
        asked = checked(_RetrieveOptions, {**(options or {}), **more})
        if not (memory := self._memory()):
            return []
        k, floor = self._config().limits(asked.k, asked.min_confidence)
        return memory.backend().retrieve(task, k, asked.domain, floor)

    def learn_from_execution(
        self,
        task_id: str,
        result: AgentExecutionResult | Mapping[str, Any],
        memories: Sequence[Memory | Mapping[str, Any]] = (),
    ) -> list[str]:
        """Learn from a run that was made elsewhere, and return the ids of any new lessons.

        Args:
            task_id: The id to record the run under, for later feedback.
            result: Its result. A mapping needs `agent`, `task`, `success` and `output`.
            memories: The lessons that it was shown.
        """
        if not (memory := self._memory()):
            return []
        result = checked(AgentExecutionResult, result)
        facts = Trajectory(
            **result.model_dump(include=Trajectory.model_fields.keys() - {"task_id", "verified"}),
            task_id=task_id,
            answer=result.output,
            verified=result.verified is not None,
            corrections=result.rejections,
            used=[each["id"] for each in memories],
        )
        learned = memory.backend().learn(teaching.assess(facts, truncated=result.truncated))
        remembering.count_task(memory, self._config())
        memory.share()
        return learned.new

    def feedback(
        self,
        task_id: str,
        success: bool,
        note: str | None = None,
        *,
        answer: str | None = None,
        always: bool = False,
        scrub: bool | None = None,
        memory_database: StrPath | None = None,
    ) -> list[Memory]:
        """Correct an earlier run's verdict, as `ReasoningBank.feedback` does.

        With `memory_database`, only a run in that database can be corrected.
        """
        database = memory_database or self._planner.memory.database_of(task_id)
        memory = self._planner.memory.at(database, self._config())
        lessons = memory.file.lessons.feedback(
            task_id, success, note, answer=answer, always=always, scrub=scrub
        )
        memory.share()
        return lessons

    def consolidate_memories(self, *, dry_run: bool = False) -> Consolidation | None:
        """Merge, flag and prune lessons, or with `dry_run` only report. None if memory is off."""
        memory = self._memory()
        return memory.backend().consolidate(dry_run=dry_run) if memory else None

    def get_memory_stats(self) -> MemoryStats:
        """The bank's size and health."""
        if not (memory := self._memory()):
            return MemoryStats(enabled=False, totalMemories=0)
        return MemoryStats(enabled=True, **memory.backend().stats().model_dump(by_alias=True))

    def close(self) -> None:
        """End this process's idle workers and close its memory files. Runs under way go on.

        With a team's address set, it first waits up to 3 seconds for a last sync. It is optional:
        all of this also happens at exit. A later call starts a new worker.
        """
        background.finish()
        pool.get().end_idle()
        close_shared()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    executeMany = execute_many
    iterMany = iter_many
    listAgents = list_agents
    getAgentInfo = get_agent_info
    initializeMemory = initialize_memory
    retrieveMemories = retrieve_memories
    learnFromExecution = learn_from_execution
    consolidateMemories = consolidate_memories
    getMemoryStats = get_memory_stats

    def _batch(
        self, concurrency: int, max_cost: float | None, checkpoint: StrPath | None
    ) -> LazyBatch:
        _check_concurrency(concurrency)
        if max_cost is not None and not (isinstance(max_cost, int | float) and max_cost >= 0):
            raise InvalidInputError("max_cost must be a number, 0 or more.")
        path = self._planner.flow.cwd / checkpoint if checkpoint else None
        return LazyBatch(self._planner, concurrency, max_cost, path)

    def _config(self) -> ReasoningBankConfig:
        return self._planner.settings.get_config().reasoningbank

    def _memory(self) -> RunMemory | None:
        return self._planner.memory.if_on(self._config())


class PlanningExecutor(AgentExecutor):
    """For our other fronts, which start their runs themselves."""

    def plan(self, options: Options | None, more: Mapping[str, Any]) -> Job:
        return self._planner.plan(parse_options(options, more))

    def batch(
        self, concurrency: int, max_cost: float | None, checkpoint: StrPath | None
    ) -> LazyBatch:
        return self._batch(concurrency, max_cost, checkpoint)


def _check_concurrency(concurrency: object) -> None:
    if not isinstance(concurrency, int) or concurrency < 1:
        raise InvalidInputError("concurrency must be a whole number, 1 or more.")
