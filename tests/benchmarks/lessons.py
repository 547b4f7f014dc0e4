"""Recall and consolidation, beside agentic-flow's own library on the same file."""

import json
import sys
from statistics import median

from claude_flow import ReasoningBank
from tests.benchmarks.harness import cold, median_of, medians, milliseconds
from tests.support import query

PEER = "agentic-flow"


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
    banks = [ReasoningBank(path, semantic=semantic) for semantic in (False, True)]
    # Ours gets 20 queries that it has not seen for each one of theirs. Three rounds warm both up.
    batches = [bench.queries[start : start + 20] for start in range(0, len(bench.queries), 20)]
    with bench.upstream("retrieve", bench.bank(10_000)) as ask:
        rounds = [
            (ask(batch[0])["ms"], *(median_of(bank.retrieve, batch) for bank in banks))
            for batch in batches
        ]
    theirs, keyword, semantic = medians(rounds[3:])
    for name, ours, goal in (("Keyword", keyword, 200), ("Semantic", semantic, 50)):
        bench.compare(
            f"{name} recall from 10,000, warm", ours, PEER, theirs, faster=goal, chart=True
        )

    command, task = bench.upstream_command("retrieve"), json.dumps(bench.queries[0])
    our_time, our_peak, their_time, their_peak = medians(
        (*by_cli(bench, path), *cold(command, task, CLAUDE_FLOW_DB_PATH=path)) for _ in range(9)
    )
    work = "Keyword recall from a new process"
    bench.compare(work, our_time, PEER, their_time, at_most=0.25, chart=True)
    bench.compare("Its peak memory", our_peak, PEER, their_peak, unit="MB", at_most=0.25)


def consolidation(bench):
    def by_upstream():
        with bench.upstream("consolidate", bench.bank(1000)) as ask:
            return ask()["ms"]

    theirs = median(by_upstream() for _ in range(3))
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
