"""Importing lessons into an empty file, beside the code of the commit that released export 1."""

import os
import subprocess
import sys

from claude_flow import export_memory
from tests.benchmarks.harness import medians
from tests.prepare import RELEASES, release
from tests.support import ROOT

IMPORT = """
import sys, time
from claude_flow import import_memory
start = time.perf_counter()
import_memory(*sys.argv[1:])
print(time.perf_counter() - start)"""
# The same lessons, in the export that the peer writes.
EXPORT = """
import sqlite3, sys
from claude_flow import ReasoningBank, export_memory
ours, file = sys.argv[1:]
ReasoningBank(f"{file}.db").initialize()
with sqlite3.connect(f"{file}.db") as theirs:
    theirs.execute("ATTACH ? AS ours", [ours])
    theirs.execute("INSERT INTO patterns SELECT * FROM ours.patterns")
    theirs.execute("UPDATE patterns SET pattern_data = json_remove(pattern_data, '$.example')")
export_memory(file, f"{file}.db")"""


def measure(bench):
    def run(source, code, *args):
        env = os.environ | {"PYTHONPATH": str(source), "CLAUDE_FLOW_SEMANTIC": "0"}
        return subprocess.check_output([sys.executable, "-P", "-c", code, *args], env=env)

    peer = release(RELEASES[0])
    for size, rounds in ((10_000, 9), (100_000, 3)):
        files = {ROOT: bench.folder / f"ours-{size}", peer: bench.folder / f"theirs-{size}"}
        export_memory(files[ROOT], bank := bench.bank(size, vectors=False))
        run(peer, EXPORT, bank, files[peer])
        ours, theirs = medians(
            [float(run(source, IMPORT, file, f"{file}-{n}.db")) for source, file in files.items()]
            for n in range(rounds)
        )
        bench.compare(f"Importing {size:,}", ours, RELEASES[0], theirs, unit="s", at_most=1.5)
