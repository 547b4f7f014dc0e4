"""A batch's peak memory at two sizes. The model is a runner in process, so that they are quick."""

import sys

from tests.benchmarks.harness import cold

BATCH = """
import sys
from claude_flow import AgentExecutor
from claude_flow import Child
class Instant:
    def start(self, command, stdio):
        stdio.stdout.write(b'{"event":"text","text":"Done."}\\n{"event":"done"}\\n')
        return Child(lambda: 0, lambda force: None)
items = ({"agent": "a", "task": f"Task {n}", "provider": "ollama"} for n in range(int(sys.argv[1])))
for _, result in AgentExecutor(runner=Instant()).iter_many(items, 1, checkpoint=sys.argv[2]):
    result.raise_for_error()"""


def measure(bench):
    def peak(size):
        return cold([sys.executable, "-c", BATCH, size, bench.folder / f"{size}.jsonl"])[1]

    for work in ("Peak memory of a batch of 100,000", "Peak memory of resuming it"):
        bench.compare(work, peak(100_000), "ours at 10,000", peak(10_000), unit="MB", at_most=1.1)
