"""Many runs at once."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import replace

from claude_flow.errors import InvalidInputError
from claude_flow.executor.company import Company
from claude_flow.executor.interruption import Interruption
from claude_flow.executor.job import Job, Planner
from claude_flow.executor.run import run
from claude_flow.options import Options, parse_options
from claude_flow.process.deadline import Cancellation
from claude_flow.result import AgentExecutionResult


def plan_all(planner: Planner, items: Iterable[Options]) -> list[Job]:
    """Raises for the first invalid item, before any has changed the executor."""
    parsed = []
    for position, item in enumerate(items):
        try:
            parsed.append(parse_options(item, {}))
            planner.plan(parsed[-1], sticky=False)
        except InvalidInputError as error:
            raise InvalidInputError(f"Item {position}: {error}") from None
    jobs = list(map(planner.plan, parsed))
    company = Company() if len(jobs) > 1 else None
    return [replace(job, company=company) for job in jobs]


def run_all(jobs: list[Job], concurrency: int, cancel: Cancellation) -> list[AgentExecutionResult]:
    """In order. Once cancelled, the results of the runs that had started."""

    def start(job: Job) -> AgentExecutionResult | None:
        try:
            return None if cancel.is_set() else run(job, cancel)
        except BaseException:
            cancel.set()
            raise

    interruption = Interruption(cancel)
    futures: list[Future[AgentExecutionResult | None]] = []
    with ThreadPoolExecutor(concurrency) as pool, interruption:
        for job in jobs:
            futures.append(pool.submit(copy_context().run, start, job))
        wait(futures)
    results: list[AgentExecutionResult] = []
    for future in futures:
        with interruption:
            results += filter(None, [future.result()])
    interruption.resume(results)
    return results
