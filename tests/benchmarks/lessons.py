"""Recall and consolidation, beside agentic-flow's own library on the same file."""

import json
import sys
import time

from claude_flow import ReasoningBank
from tests.benchmarks.harness import cold, median_of, medians

PEER = "agentic-flow"


def by_cli(bench, path, semantic=False):
    command = [sys.executable, "-m", "claude_flow", "agent", "memory", "search", bench.queries[0]]
    return cold(command, CLAUDE_FLOW_DB_PATH=path, CLAUDE_FLOW_SEMANTIC=int(semantic))


def consolidating(bench, size, **kind):
    """The milliseconds to consolidate a bank for the first time, and how many lessons it merged."""
    with ReasoningBank(bench.bank(size, **kind), semantic=False) as bank:
        start = time.perf_counter()
        merged = bank.consolidate().duplicates_removed
        took = (time.perf_counter() - start) * 1000
    bank.path.unlink()
    return took, merged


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
    for name, ours, goal in (("Keyword", keyword, 200), ("Semantic", semantic, None)):
        bench.compare(
            f"{name} recall from 10,000, warm", ours, PEER, theirs, faster=goal, chart=True
        )

    command, task = bench.upstream_command("retrieve"), json.dumps(bench.queries[0])
    our_time, our_peak, their_time, their_peak = medians(
        (*by_cli(bench, path), *cold(command, task, CLAUDE_FLOW_DB_PATH=path)) for _ in range(9)
    )
    work = "Keyword recall from a new process"
    bench.compare(work, our_time, PEER, their_time, chart=True)
    bench.compare("Its peak memory", our_peak, PEER, their_peak, unit="MB", at_most=0.25)


def consolidation(bench):
    """A fifth of the lessons are copies of others."""
    with bench.upstream("consolidate", bench.bank(1000, copies=True)) as ask:
        theirs = ask()["ms"]
    ours, merged = medians(consolidating(bench, 1000, copies=True) for _ in range(9))
    bench.compare(f"Consolidating 1,000, of which {merged} merge", ours, PEER, theirs, chart=True)
