"""What sync costs: a run, a few changes to a large memory, and a new replica."""

import os
import statistics
import sys
import time

from claude_flow import AgentExecutor, ReasoningBank, export_memory
from claude_flow.memory.sharing.sync import background
from tests.benchmarks.harness import cold, medians, milliseconds
from tests.benchmarks.runs import instant_provider
from tests.postgres import Postgres

SIZES = (10_000, 100_000)
BLOCKS, BLOCK_SECONDS, CHANGES = 8, 3, 10
CLI = [sys.executable, "-m", "claude_flow", "agent"]


def measure(bench):
    os.environ["CLAUDE_FLOW_SEMANTIC"] = "0"
    with Postgres() as server:
        urls = [server.new_database() for _ in SIZES]
        banks = [ReasoningBank(bench.bank(size, vectors=False)) for size in SIZES]
        for bank, url in zip(banks, urls, strict=True):
            bank.sync(url)
        replicas = new_replicas(bench, banks, urls)
        few_changes(bench, banks, replicas, urls)
        with instant_provider() as env:
            runs(bench, server, env)
    del os.environ["CLAUDE_FLOW_SEMANTIC"]


def new_replicas(bench, banks, urls):
    paths = [bench.folder / f"replica-{size}.db" for size in SIZES]
    (_, small_peak), (took, peak) = (
        cold([*CLI, "memory", "sync", "--db", path], CLAUDE_FLOW_SYNC_URL=url)
        for path, url in zip(paths, urls, strict=True)
    )
    export_memory(export := bench.folder / "team.jsonl", banks[-1].path)
    importing, _ = cold([*CLI, "memory", "import", export, "--db", bench.folder / "imported.db"])
    replicas = list(map(ReasoningBank, paths))
    assert tuple(each.stats().total_memories for each in replicas) == SIZES
    work = "Filling a new replica of 100,000"
    bench.compare(work, took / 1000, "an import", importing / 1000, unit="s", at_most=1)
    bench.compare("Its peak memory", peak, "ours at 10,000", small_peak, unit="MB", at_most=1.1)
    return replicas


def few_changes(bench, banks, replicas, urls):
    def exchange(bank, replica, url):
        assert bank.sync(url).pushed == replica.sync(url).pulled == CHANGES

    samples = []
    for start in range(0, 30 * CHANGES, CHANGES):
        for bank in banks:
            for task in bench.queries[start : start + CHANGES]:
                bank.add(task, "Read the manual first.")
        samples.append(
            [milliseconds(exchange, *each) for each in zip(banks, replicas, urls, strict=True)]
        )
    small, large = medians(samples)
    work = f"At 100,000: pushing and pulling {CHANGES} lessons"
    bench.compare(work, large, "ours at 10,000", small, at_most=1.1)


def runs(bench, server, env):
    """In blocks, since the thread that syncs would slow both kinds of run if they took turns."""
    url = server.new_database()
    synced, alone = (bench.bank(10_000, vectors=False) for _ in range(2))
    ReasoningBank(synced).sync(url)
    places = [
        env | {"CLAUDE_FLOW_DB_PATH": str(synced), "CLAUDE_FLOW_SYNC_URL": url},
        env | {"CLAUDE_FLOW_DB_PATH": str(alone)},
    ]
    settings, times = bench.folder / "settings.json", ([], [])
    for _ in range(BLOCKS):
        for place, taken in zip(places, times, strict=True):
            executor = AgentExecutor(cwd=bench.folder, env=place, settings=settings)
            until = time.monotonic() + BLOCK_SECONDS
            while time.monotonic() < until:
                taken.append(milliseconds(run, executor, f"Again: {bench.texts[len(taken)]}"))
            background.finish()
    for name, average in (("median", statistics.median), ("mean", statistics.mean)):
        ours, without = (average(taken[1:]) for taken in times)
        bench.compare(f"Warm call with sync, {name}", ours, "without", without, at_most=1.1)

    ours, without = medians(
        [cold([*CLI, "run", "coder", task, "--enable-memory"], **place)[0] for place in places]
        for task in bench.queries[:15]
    )
    bench.compare("One run from our CLI with sync", ours, "without", without, at_most=1.1)


def run(executor, task):
    result = executor.execute(agent="coder", task=task, enable_memory=True)
    assert result.success
    assert not result.warnings
