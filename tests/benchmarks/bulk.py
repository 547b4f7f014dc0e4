"""How long another process's write waits, while a job handles all of 100,000 lessons."""

import os
import subprocess
import sys

from claude_flow import ReasoningBank, export_memory, import_memory
from claude_flow.memory.sqlite.connection import WAIT_SECONDS
from tests.benchmarks.harness import figure, milliseconds
from tests.support import fill

SIZE = 100_000
WRITER = """
import select, sys, time
from claude_flow import MemoryStore
notes, longest = MemoryStore(sys.argv[1]), 0
notes.write("writer", "The first write makes the tables.")
print(flush=True)
while not select.select([sys.stdin], [], [], 0.05)[0]:
    start = time.monotonic()
    notes.write("writer", "Still here.")
    longest = max(longest, time.monotonic() - start)
print(longest)"""


def measure(bench):
    def beside_a_writer(work, path, job, *args):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-c", WRITER, path], **pipes) as writer:
            writer.stdout.readline()
            took = milliseconds(job, *args) / 1000
            waited = float(writer.communicate()[0])
        work = f"Longest wait to write during {work} ({figure(took, 's')})"
        bench.compare(work, waited, "the limit", WAIT_SECONDS, unit="s", at_most=1)

    os.environ["CLAUDE_FLOW_SEMANTIC"] = "0"
    export, backup = bench.folder / "bulk.jsonl", bench.folder / "backup.db"
    export_memory(export, bench.bank(SIZE, vectors=False))
    bank = ReasoningBank(bench.folder / "bulk.db")
    beside_a_writer("an import", bank.path, import_memory, export, bank.path)
    beside_a_writer("a backup", bank.path, bank.backup, backup)
    beside_a_writer("an erasure", bank.path, bank.erase, "current directory")
    beside_a_writer("a restore", bank.path, bank.restore, backup)

    copies = ReasoningBank(bench.folder / "copies.db")
    copies.initialize()
    fill(copies, SIZE, copies=2)
    beside_a_writer("the indexing of another program's rows", copies.path, copies.stats)
    beside_a_writer("a consolidation that merges half", copies.path, copies.consolidate)
    assert copies.stats().total_memories == SIZE // 2
    del os.environ["CLAUDE_FLOW_SEMANTIC"]
