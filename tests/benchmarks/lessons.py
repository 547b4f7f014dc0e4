"""Recall and consolidation, beside agentic-flow's own library on the same file."""

import sys
from statistics import median

from claude_flow import ReasoningBank
from tests.benchmarks.harness import cold, median_of, medians, milliseconds
from tests.support import query

PEER = "agentic-flow"


def _warm(bench, path, semantic):
    """Every timed query is one that this process has not seen."""
    bank = ReasoningBank(path, semantic=semantic)
    median_of(bank.retrieve, bench.queries[:50])
    return median_of(bank.retrieve, bench.queries[50:])


def by_cli(bench, path, semantic=False):
    command = [sys.executable, "-m", "claude_flow", "agent", "memory", "search", bench.queries[0]]
    return cold(command, CLAUDE_FLOW_DB_PATH=path, CLAUDE_FLOW_SEMANTIC=int(semantic))


def on_a_copy(bench, size, work, vectors=True):
    """The milliseconds of `work` on a bank that has never been consolidated."""
    with ReasoningBank(bench.bank(size, vectors=vectors), semantic=False) as bank:
        took = milliseconds(work, bank)
    bank.path.unlink()
    return took


def recall(bench):
    path = bench.bank(10_000)
    samples = bench.upstream("retrieve", bench.bank(10_000), bench.queries[45:80])
    theirs = median(sample["ms"] for sample in samples[5:])
    for name, semantic, goal in (("Keyword", False, 200), ("Semantic", True, 50)):
        ours = _warm(bench, path, semantic)
        bench.compare(
            f"{name} recall from 10,000, warm", ours, PEER, theirs, faster=goal, chart=True
        )

    command = bench.upstream_command("retrieve", bench.queries[0])
    our_time, our_peak, their_time, their_peak = medians(
        (*by_cli(bench, path), *cold(command, CLAUDE_FLOW_DB_PATH=path)) for _ in range(9)
    )
    work = "Keyword recall from a new process"
    bench.compare(work, our_time, PEER, their_time, at_most=0.25, chart=True)
    bench.compare("Its peak memory", our_peak, PEER, their_peak, unit="MB", at_most=0.25)


def consolidation(bench):
    theirs = median(bench.upstream("consolidate", bench.bank(1000))[0]["ms"] for _ in range(3))
    small, large = medians(
        [on_a_copy(bench, size, ReasoningBank.consolidate) for size in (1000, 10_000)]
        for _ in range(9)
    )
    bench.compare("Full consolidation of 1,000", small, PEER, theirs, faster=50, chart=True)
    bench.compare("Full consolidation of 10,000", large, "ours at 1,000", small, at_most=15)

    path = bench.bank(1000)
    query(path, "UPDATE patterns SET pattern_data = pattern_data")
    unindexed = milliseconds(ReasoningBank(path, semantic=False).consolidate)
    bench.compare("Indexing 1,000 rows from a JS tool, then consolidating", unindexed, PEER, theirs)
