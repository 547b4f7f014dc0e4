"""A batch's peak memory at two sizes. The model is a runner in process, so that they are quick."""

import sys

from tests.benchmarks.harness import cold

BATCH = """
import sys
from claude_flow import AgentExecutor, Child, ResultSheet, Sheet
class Instant:
    def start(self, command, stdio):
        stdio.stdout.write(b'{"event":"text","text":"Done."}\\n{"event":"done"}\\n')
        return Child(lambda: 0, lambda force: None)
sheet = Sheet(sys.argv[1])
with ResultSheet(sheet, f"{sys.argv[1]}.out.csv") as table:
    batch = AgentExecutor(runner=Instant()).batch(1, checkpoint=table.checkpoint)
    for index, result in batch.results(lambda: sheet.items({"agent": "a", "provider": "ollama"})):
        table.add(index, result.raise_for_error())"""


def measure(bench):
    def peak(size):
        sheet = bench.folder / f"{size}.csv"
        sheet.write_text("id,task\n" + "".join(f"{n},Task {n}\n" for n in range(size)))
        return cold([sys.executable, "-c", BATCH, sheet])[1]

    for work in ("Peak memory of a sheet of 100,000 rows", "Peak memory of resuming it"):
        bench.compare(work, peak(100_000), "ours at 10,000", peak(10_000), unit="MB", at_most=1.1)
