"""Recall and consolidation, beside agentic-flow's own library on the same file."""

import sys
from statistics import median

from claude_flow import ReasoningBank
from tests.benchmarks.harness import cold, figure, median_of, milliseconds
from tests.support import query

PEER = "agentic-flow"


def _warm(bench, path, semantic):
    """Every timed query is one that this process has not seen."""
    bank = ReasoningBank(path, semantic=semantic)
    median_of(bank.retrieve, bench.queries[:50])
    return median_of(bank.retrieve, bench.queries[50:])


def _by_cli(bench, path):
    command = [sys.executable, "-m", "claude_flow", "agent", "memory", "search", bench.queries[0]]
    return cold(command, {"CLAUDE_FLOW_DB_PATH": str(path), "CLAUDE_FLOW_SEMANTIC": "0"})


def _full_consolidation(bench, size, vectors=True, times=5):
    banks = [ReasoningBank(bench.bank(size, vectors=vectors), semantic=False) for _ in range(times)]
    return median_of(ReasoningBank.consolidate, banks)


def recall(bench):
    path = bench.bank(10_000)
    samples = bench.upstream("retrieve", bench.bank(10_000), bench.queries[45:80])
    theirs = median(sample["ms"] for sample in samples[5:])
    for name, semantic, goal in (("Keyword", False, 200), ("Semantic", True, 50)):
        ours = _warm(bench, path, semantic)
        bench.compare(
            f"{name} recall from 10,000, warm", ours, PEER, theirs, faster=goal, chart=True
        )

    ours = _by_cli(bench, path)
    theirs = cold(
        bench.upstream_command("retrieve", bench.queries[0]), {"CLAUDE_FLOW_DB_PATH": str(path)}
    )
    work = "Keyword recall from a new process"
    bench.compare(work, ours[0], PEER, theirs[0], at_most=0.25, chart=True)
    bench.compare("Its peak memory", ours[1], PEER, theirs[1], unit="MB", at_most=0.25)


def consolidation(bench):
    theirs = median(bench.upstream("consolidate", bench.bank(1000))[0]["ms"] for _ in range(3))
    small, large = (_full_consolidation(bench, size) for size in (1000, 10_000))
    bench.compare("Full consolidation of 1,000", small, PEER, theirs, faster=50, chart=True)
    bench.compare("Full consolidation of 10,000", large, "ours at 1,000", small, at_most=15)

    path = bench.bank(1000)
    query(path, "UPDATE patterns SET pattern_data = pattern_data")
    unindexed = milliseconds(ReasoningBank(path, semantic=False).consolidate)
    bench.compare("Indexing 1,000 rows from a JS tool, then consolidating", unindexed, PEER, theirs)


def scale(bench):
    def figures(size):
        path = bench.bank(size, vectors=False)
        took, peak = _by_cli(bench, path)
        return {
            ("warm keyword recall", "ms"): _warm(bench, path, False),
            ("recall from a new process", "ms"): took,
            ("its peak memory", "MB"): peak,
            ("full consolidation", "ms"): _full_consolidation(bench, size, False, 3),
            ("file size", "MB"): path.stat().st_size / 2**20,
        }

    small, large = figures(10_000), figures(100_000)
    for (work, unit), value in large.items():
        bench.compare(
            f"At 100,000: {work}", value, "ours at 10,000", small[work, unit], unit=unit, at_most=10
        )
    bench.row("Bytes per lesson, by keyword", figure(large["file size", "MB"] * 2**20 / 100_000))
    bench.row("Bytes per lesson, with vectors", figure(bench.bank(10_000).stat().st_size / 10_000))
